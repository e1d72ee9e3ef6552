"""What gensim, the C tool and fastText call our options, so that an error can point to ours."""

OPTION_EQUIVALENTS = {
    "size": "dim",
    "vector_size": "dim",
    "negative": "neg",
    "iter": "epochs",
    "epoch": "epochs",
    "workers": "threads",
    "thread": "threads",
    "alpha": "lr",
    "ws": "window",
    "sg": "arch",
    "cbow": "arch",
    "ns_exponent": "noise_exponent",
    "mincount": "min_count",
    "max_final_vocab": "max_vocab",
    "max_vocab_size": "max_vocab",
}
