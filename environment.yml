# The light install: conda-forge's torch for the CPU, and everything else from the lock.
#
#   make demo LIGHT=micromamba       or mamba, or conda; the environment is then .venv
#   conda env create -f environment.yml && conda activate alcie && sh scripts/wordnet.sh python
#
# The tests also need `pip install -r lock/test.txt`, which `make test` does itself.
# For a GPU, put pytorch-gpu in place of the pytorch line.
name: alcie
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch=2.13.0=cpu_generic* # With OpenBLAS, which is far smaller than MKL.
  - torchvision=0.28.0
  - pip
  - pip:
      - -r lock/packages.txt
      - -e .
