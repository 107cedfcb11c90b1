"""Prints the option with which pip takes PyTorch's CPU build, on a Linux machine with no GPU that can reach its index.

A version such as 2.9.1+cpu counts as later than 2.9.1, so pip prefers it, and still keeps to every bound.
"""

import os
import shutil
import sys
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

index = os.environ.get("TORCH_INDEX", "https://download.pytorch.org/whl/cpu").rstrip("/")
has_gpu = shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()
if index and sys.platform == "linux" and not has_gpu:
    try:
        urlopen(f"{index}/torch/", timeout=10).close()
    except (OSError, HTTPException, ValueError) as error:
        sys.stderr.write(f"Cannot reach {index} ({error}), so torch comes from PyPI, with its CUDA libraries.\n")
    else:
        sys.stdout.write(f"--extra-index-url={index}\n")
