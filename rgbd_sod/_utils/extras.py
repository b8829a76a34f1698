"""Which extra supplies each optional package."""

EXTRAS = {
    "onnx": "onnx",
    "onnxscript": "onnx",
    "onnxruntime": "onnx-cpu",
    "matplotlib": "plots",
    "pillow_heif": "formats",
    "OpenEXR": "formats",
}


def install_advice(error: ModuleNotFoundError) -> str:
    package = str(error.name).partition(".")[0]
    target = f'".[{EXTRAS[package]}]"' if package in EXTRAS else "."
    return f"this needs {package.replace('_', '-')}. In the rgbd_sod checkout, run: pip install {target}"
