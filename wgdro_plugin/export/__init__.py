"""Private: a finished run as one ONNX file. `wgdro export --help` describes the file."""
