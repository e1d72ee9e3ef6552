"""The jobs: the one place that ties corpora, models, engines and vectors together."""
