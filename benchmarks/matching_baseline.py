"""TF-IDF, and chance, on the very queries and candidates that a matching run is scored on.

    python benchmarks/matching_baseline.py DATA [--split test] [-c small/pyramid_dnn]

TF-IDF is scikit-learn's, over the model's own words. It learns its weights from the training texts alone. Words are
hashed, so that one which training lacks still counts.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from readers.matching.dataset import Pairs
from zoo.config import load_config
from zoo.nlp.matching.metric import retrieval_scores
from zoo.nlp.matching.ranking import PairRows, rank_matches
from zoo.nlp.matching.task import Matching


def tfidf_scores(train: Pairs, scored: Pairs, max_candidates: int) -> dict[str, float]:
    counter = HashingVectorizer(
        analyzer=lambda text: scored.hasher.split(text).sequences[0],
        n_features=1 << 22,
        alternate_sign=False,
        norm=None,
    )
    training_counts, counts = (
        counter.transform(one.texts[at] for at in range(len(one.texts))) for one in (train, scored)
    )
    vectors = TfidfTransformer().fit(training_counts).transform(counts)
    queries, matches = (vectors[ids] for ids in scored.text_ids.T)

    def scorer(candidates: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        columns = matches[candidates].T.tocsr()
        return lambda rows: (queries[rows] @ columns).toarray()

    similarity = np.asarray(queries.multiply(matches).sum(axis=1)).ravel()
    rows = PairRows(*scored.text_ids.T, scored.is_match, similarity)
    return retrieval_scores(rank_matches(rows, scorer, max_candidates).rank)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("-c", "--config", default="small/pyramid_dnn")
    parser.add_argument("-o", "--override", nargs="+", default=[])
    args = parser.parse_args()
    config = load_config(args.config, args.override)
    data = Matching.read(config, args.data, None)
    split = Matching(config, data.description).read_split(args.data, args.split, None).splits[args.split]
    num_candidates = split.details["candidates"]
    pool = num_candidates // -(-num_candidates // config.data.max_candidates)
    print(f"{args.split}: {split.details['queries']:,} queries, {num_candidates:,} candidates")
    results = {
        "chance, with one match": retrieval_scores(np.arange(1, pool + 1)),
        "TF-IDF": tfidf_scores(data.splits["train"].dataset, split.dataset, config.data.max_candidates),
    }
    for name, scores in results.items():
        print(f"{name}: " + ", ".join(f"{key} {value:.4f}" for key, value in scores.items()))


if __name__ == "__main__":
    main()
