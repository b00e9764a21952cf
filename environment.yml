# conda env create -f environment.yml && conda activate alcie && sh scripts/wordnet.sh python
#
# For a GPU, put pytorch-gpu in place of pytorch-cpu.
name: alcie
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu>=2.13
  - torchvision
  - transformers>=5.17,<6
  - jupyterlab
  - matplotlib-base
  - nltk>=3.9
  - pandas>=2.2
  - papermill>=2.6
  - scikit-learn
  - scipy>=1.15
  - seaborn
  - pip
  - pip:
      - bert-score>=0.3.13 # conda-forge's is 0.3.9.
      - -e .[test]
