"""Start the trainer for a plan: one engine, repeatable threads, or Ray workers."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from w2vcli.config.options import RunOptions
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.distributed.rounds import limit_replica_count
from w2vcli.engines import get_engine_class
from w2vcli.errors import W2VError
from w2vcli.messages import Option
from w2vcli.progress import Reporter, format_bytes
from w2vcli.resources import count_usable_cores, get_usable_memory
from w2vcli.training.engine import EngineConfig
from w2vcli.training.planning import Plan
from w2vcli.training.sampling import Sampling
from w2vcli.training.state import RunState
from w2vcli.training.trainer import SingleEngineTrainer, Trainer

_RAY_WORKER_WEIGHT_COPIES = 2.5  # the engine's weights, those at the start of the round, and their deltas


@contextmanager
def start_trainer(
    plan: Plan, corpus: EncodedCorpus, run_options: RunOptions, reporter: Reporter
) -> Iterator[tuple[Trainer, int]]:
    """Yield the trainer and its replica count, which is 0 for a single engine. A resumed run keeps its count."""
    settings, state = plan.settings, plan.state
    config = EngineConfig(
        settings,
        word_count=len(plan.model.vocabulary),
        token_count=corpus.tokens,
        threads=state.requested_threads or count_usable_cores(),
        sampling=Sampling(corpus.counts, settings, state.warm_start, plan.provenance.counts[:]),
        initial_weights=plan.initial_weights and plan.initial_weights.materialize(),
        state=state.optimizer_state,
        record_count=corpus.records,
    )
    if run_options.ray:
        with _start_ray_trainer(config, corpus, state, run_options.ray, run_options.workers, reporter) as started:
            yield started
    elif settings.repeatable or state.replica_count:
        from w2vcli.distributed.threads import ThreadReplicas

        replica_count = state.replica_count or limit_replica_count(config, config.threads)
        _check_memory(config, 1.5 + min(2, replica_count))
        replica_config = replace(config, threads=1)
        with closing(ThreadReplicas(replica_config, replica_count, corpus, state.chunk_count, reporter)) as trainer:
            yield trainer, replica_count
    else:
        engine_class = get_engine_class(settings)
        _check_memory(config, engine_class.host_copies + 2 * (settings.optimizer == "adam"))
        yield SingleEngineTrainer(engine_class(config, reporter), corpus, settings, state.chunk_count), 0


@contextmanager
def _start_ray_trainer(
    config: EngineConfig,
    corpus: EncodedCorpus,
    state: RunState,
    address: str,
    requested_workers: int | None,
    reporter: Reporter,
) -> Iterator[tuple[Trainer, int]]:
    from w2vcli.distributed.cluster import RayReplicas
    from w2vcli.distributed.connection import allocate_workers, connect_to_ray

    workers = state.replica_count or (requested_workers and limit_replica_count(config, requested_workers))
    threads = 1 if config.settings.repeatable else state.requested_threads
    _check_memory(config, 2 + (workers or 1) * _RAY_WORKER_WEIGHT_COPIES * (address == "local"))
    with connect_to_ray(address, max(count_usable_cores(), (workers or 1) * (threads or 1))):
        workers, threads = allocate_workers(workers, threads, config.settings.engine == "gpu")
        replica_count = limit_replica_count(config, workers)
        reporter.log_info(t"Starting Ray workers: {replica_count}, with {Option('threads', threads)}.")
        with closing(RayReplicas(replace(config, threads=threads), replica_count, reporter)) as trainer:
            trainer.start(corpus, state.chunk_count, state.completed_chunks)
            yield trainer, replica_count


def _check_memory(config: EngineConfig, weight_copies: float) -> None:
    """Raise W2VError unless `weight_copies` times the size of the weights fits in memory."""
    required_bytes = weight_copies * 4 * config.word_count * (2 * config.settings.dim + 1)
    if required_bytes > (usable_bytes := get_usable_memory()):
        raise W2VError(
            f"Training {config.word_count:,} words of {config.settings.dim} dimensions needs "
            f"{format_bytes(required_bytes)} of memory, and {format_bytes(usable_bytes)} is free.",
            t"Lower {Option('dim')}, or keep fewer words with {Option('max_vocab')} or {Option('min_count')}.",
        )
