from wgdro_plugin.tables import ReadOptions, Table, warn_once


def read_table(path, verbatim=(), **flags):
    """Every column, as training would read its features."""
    warn_once.cache_clear()
    table = Table(path, ReadOptions(**flags))
    roles = table.roles({"text": verbatim})
    typed = {name: table.typed(name) for name in roles["text"]}
    frame = table.values(roles["features"]).assign(**typed)
    return frame[[name for name in table.cells if name in frame]]
