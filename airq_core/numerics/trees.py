"""A fitted random forest as plain arrays, which load without scikit-learn and run no stored code."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

TREE_COUNT = 100


@dataclass(frozen=True)
class TreeEnsemble:
    """Regression trees whose nodes are concatenated into flat arrays. The field names are keys in stored fits."""

    roots: NDArray  # [tree]: node index
    children: NDArray  # [node, 2]: the next node for feature <= threshold and > threshold; a leaf points to itself
    feature: NDArray  # [node]: index of the feature that the node tests
    threshold: NDArray  # [node]
    value: NDArray  # [node]: the prediction at a leaf

    @classmethod
    def fit(cls, features: NDArray, target: NDArray, seed: int) -> Self:
        """Fit a random forest regressor to `features` [row, feature] and `target` [row]."""
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(TREE_COUNT, min_samples_leaf=3, max_features=1 / 3, random_state=seed)
        return cls.from_estimators(forest.fit(features, target).estimators_)

    @classmethod
    def from_estimators(cls, estimators: list) -> Self:
        """Convert scikit-learn's fitted regression trees to flat arrays."""
        trees = [estimator.tree_ for estimator in estimators]
        node_counts = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *node_counts[:-1]])
        left, right, feature, threshold, value = (
            np.concatenate([getattr(tree, name).ravel() for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold", "value")
        )
        child_indices = np.column_stack([left, right]) + np.repeat(roots, node_counts)[:, None]
        is_leaf = left[:, None] < 0
        children = np.where(is_leaf, np.arange(len(left))[:, None], child_indices).astype(np.int32)
        return cls(roots, children, np.maximum(feature, 0).astype(np.int16), threshold, value)

    def predict(self, features: NDArray) -> NDArray:
        """Return the mean prediction of the trees for each row of `features` [row, feature]."""
        features = features.astype(np.float32)  # scikit-learn compares in float32
        rows = np.arange(len(features))[:, None]
        nodes = np.tile(self.roots, (len(features), 1))  # [row, tree]
        while True:
            is_above = features[rows, self.feature[nodes]] > self.threshold[nodes]
            next_nodes = self.children[nodes, is_above.astype(np.intp)]
            if np.array_equal(next_nodes, nodes):
                return self.value[nodes].mean(axis=1)
            nodes = next_nodes
