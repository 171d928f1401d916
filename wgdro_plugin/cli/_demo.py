"""Train ERM, GroupDRO and WGDRO_EM under group noise, on digits pasted on photographs."""

from wgdro_plugin._flags import Parser
from wgdro_plugin._overwriting import check_folder


def main(arguments: list[str]) -> None:
    parser = Parser("demo", __doc__)
    parser.add_argument("--output_dir", default="demo_output", help="(default: demo_output)")
    output_dir = parser.given(arguments)["output_dir"]
    check_folder(output_dir, "wgdro demo")

    from wgdro_plugin.cli._demo_experiment import run_demo

    run_demo(output_dir)
