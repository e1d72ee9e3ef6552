"""Train with gensim, fastText or Spark MLlib, from text to saved vectors. Flags are named as in `w2v train`."""

import argparse
import os


def train_gensim(options: argparse.Namespace) -> None:
    from gensim.models import Word2Vec

    skipgram = options.arch == "skipgram"
    model = Word2Vec(
        corpus_file=options.corpus,
        sg=int(skipgram),
        alpha=0.025 if skipgram else 0.05,
        vector_size=options.dim,
        window=options.window,
        negative=options.neg,
        sample=options.sample,
        min_count=options.min_count,
        epochs=options.epochs,
        workers=options.threads,
        seed=options.seed,
    )
    model.wv.save_word2vec_format(options.output, binary=True)


def train_fasttext(options: argparse.Namespace) -> None:
    import fasttext

    model = fasttext.train_unsupervised(
        options.corpus,
        model=options.arch,
        dim=options.dim,
        ws=options.window,
        neg=options.neg,
        t=options.sample,
        minCount=options.min_count,
        epoch=options.epochs,
        thread=options.threads,
        minn=options.minn,
        maxn=options.maxn,
        verbose=0,
    )
    with open(options.output, "wb") as file:
        file.write(f"{len(model.words)} {options.dim}\n".encode())
        file.writelines(word.encode() + b" " + model.get_word_vector(word).tobytes() for word in model.words)


def train_spark(flags: argparse.Namespace) -> None:
    """A partition for each thread, on loopback. It is skip-gram with hierarchical softmax, whatever the flags say."""
    from pyspark.ml.feature import Word2Vec
    from pyspark.sql import SparkSession, functions

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="127.0.0.1")
    options = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.driver.memory": "6g"}
    spark = SparkSession.builder.master(f"local[{flags.threads}]").config(map=options).getOrCreate()
    texts = spark.read.text(flags.corpus).select(functions.split(functions.trim("value"), " ").alias("words"))
    sizes = {"vectorSize": flags.dim, "windowSize": flags.window, "minCount": flags.min_count}
    model = Word2Vec(inputCol="words", numPartitions=flags.threads, maxIter=flags.epochs, seed=1, **sizes).fit(texts)
    counts = texts.select(functions.explode("words").alias("word")).groupBy("word").count()
    rows = model.getVectors().join(counts, "word").orderBy(functions.desc("count")).collect()  # as others save them
    spark.stop()
    with open(flags.output, "wb") as file:
        file.write(f"{len(rows)} {flags.dim}\n".encode())
        file.writelines(row.word.encode() + b" " + row.vector.toArray().astype("float32").tobytes() for row in rows)


if __name__ == "__main__":
    trainers = {"gensim": train_gensim, "fasttext": train_fasttext, "spark": train_spark}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=trainers)
    parser.add_argument("corpus")
    parser.add_argument("output")
    parser.add_argument("--arch", default="cbow")
    parser.add_argument("--sample", type=float, default=1e-4)
    for name, default in {"dim": 128, "window": 5, "neg": 16, "min-count": 5, "epochs": 5, "threads": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    for name, default in {"seed": 1, "minn": 3, "maxn": 6}.items():  # the last two are fastText's n-gram lengths
        parser.add_argument(f"--{name}", type=int, default=default)
    parsed = parser.parse_args()
    trainers[parsed.peer](parsed)
