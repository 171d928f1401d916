"""Private: a finished run as one ONNX file. docs/export.md describes the file."""
