"""OFA (Wang et al., 2022) for captioning, in plain PyTorch."""
