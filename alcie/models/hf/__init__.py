"""The kind `hf`: any vision-language checkpoint that transformers loads, with LoRA or trained whole."""
