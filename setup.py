"""All the metadata is here, since JetPack 6's setuptools 59.6 does not read pyproject.toml's."""

from pathlib import Path
from runpy import run_path

from setuptools import find_namespace_packages, setup

# JetPack brings TensorRT and an OpenCV with GStreamer, which needs numpy 1. pip must leave all three alone.
JETSON = '"tegra" in platform_release'
NOT_JETSON = '"tegra" not in platform_release'
X86 = 'platform_machine == "x86_64" or platform_machine == "AMD64"'


def gpu_packages(tensorrt: str) -> list[str]:
    return [f"{tensorrt}>=10.3,<12; {NOT_JETSON}", "pycuda>=2024.1"]


setup(
    name="edge-depth",
    version=run_path("edge_depth/__init__.py")["__version__"],
    description="Monocular depth estimation in metres, on NVIDIA Jetsons and desktop GPUs",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    license_files=["LICENSE", "NOTICE"],
    python_requires=">=3.10",
    packages=find_namespace_packages(include=["edge_depth*"], exclude=["*.__pycache__"]),
    package_data={"": ["*.onnx", "*.json", "*.npz", "*.jpg", "*.md", "*.cu", "*.ptx", "*.html", "*.js", "py.typed"]},
    entry_points={"console_scripts": ["edge-depth = edge_depth.cli.main:main"]},
    install_requires=[
        "numpy>=1.26",
        f"numpy<2; {JETSON}",
        f"opencv-python>=4.8; {NOT_JETSON}",
        "numba>=0.61",
        "threadpoolctl>=3.5",
        "onnx>=1.19",
        "onnxruntime>=1.23",
        "aiohttp>=3.9",
        "av>=17,<19",  # 19, which pip takes on Python 3.12, has no `metadata_errors`
        'backports.zstd; python_version < "3.14"',
        "charset-normalizer",
        "filelock",
        "google-crc32c",
        "h5py",
        "huggingface-hub",
        "jinja2",
        "lz4",
        f"matplotlib; {NOT_JETSON}",
        "openexr>=3.3",
        "pi-heif",
        "pillow>=11.3",
        "protobuf>=4.25",
        "pyjson5>=1.6",
        "pyyaml",
        "rosbags>=0.11",
        "safetensors",
        "simplejpeg>=1.8",
        "tqdm",
    ],
    extras_require={
        "cpu": [f"openvino>=2025.3; {X86}"],
        "train": ["tensorflow>=2.20", "tf2onnx>=1.17", "tensorboard"],
        # A CUDA 13 driver runs the CUDA 12 build too. Plain `tensorrt` is the CUDA 13 one, and needs driver 580.
        "gpu": gpu_packages("tensorrt-cu12"),
        "gpu-cu13": gpu_packages("tensorrt-cu13"),
        "rtx": ["tensorrt-rtx"],
        # Third-party builds of ROS 2, for the tests alone. A robot has its own.
        "ros-test": [
            "ros-diagnostic-msgs",
            "ros-geometry-msgs",
            "ros-nav-msgs",
            "ros-rclpy",
            "ros-rmw-fastrtps-cpp",
            "ros-sensor-msgs",
        ],
        "dev": [
            "build",
            "hypothesis",
            "import-linter",
            "mypy",
            "pytest",
            "pybind11-stubgen",
            "ruff",
            "uv",
            "selenium",
            "trimesh",
            "types-PyYAML",
            "types-tqdm",
        ],
    },
)
