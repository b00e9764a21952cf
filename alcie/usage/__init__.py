"""Outside a study: captioning with a finished run, teaching it another domain, and scoring anyone's captions."""
