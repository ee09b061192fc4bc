"""What a user would write without confclass: python baselines.py ingest|read|sweep PATH [CELL_COUNT]

Each function imports only what it needs, as a separate script would.
"""

import glob
import mmap
import os
import sys


def measure_densities(directory: str, cell_count: str) -> None:
    """Print the frequency, Ẽ of the central cell and Ṽ of each density in `directory`."""
    import h5py

    for path in sorted(glob.glob(f"{directory}/*dpwr*.h5")):
        with h5py.File(path) as file:
            data, description = file["data"][()], file["description"][()].decode()
        centre = tuple(slice((n - n // int(cell_count)) // 2, (n + n // int(cell_count)) // 2) for n in data.shape)
        total = data.sum()
        print(description.split("freq=")[1], data[centre].sum() / total, total / data.size / data.max())


def read_files(directory: str) -> None:
    """Read every byte of the densities in `directory` with two processes, and compute nothing."""
    paths, buffer = sorted(glob.glob(f"{directory}/*dpwr*.h5")), mmap.mmap(-1, 2**19, access=mmap.ACCESS_COPY)
    is_child = os.fork() == 0
    for path in paths[is_child::2]:
        with open(path, "rb", buffering=0) as stream:
            while stream.readinto(buffer):
                pass
    if not is_child:
        os.wait()


def sweep_cluster_counts(table: str) -> None:
    """Print seven validity indices of k-means for K = 2 to 25, on the Ẽ and Ṽ of the CSV file `table`."""
    import numpy as np
    from scipy.spatial.distance import cdist
    from sklearn import metrics
    from sklearn.cluster import KMeans

    energy, volume = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(2, 3)).T
    points = np.c_[energy / np.ptp(energy), np.log10(volume) / np.ptp(np.log10(volume))]
    distances = cdist(points, points)
    for K in range(2, 26):
        labels = KMeans(K, n_init=10, random_state=0).fit_predict(points)
        masks = [labels == i for i in range(K)]
        centroids = np.array([points[mask].mean(0) for mask in masks])
        scatter = np.array(
            [cdist(points[mask], [centre]).mean() for mask, centre in zip(masks, centroids, strict=True)]
        )
        separations = cdist(centroids, centroids)
        db_star = np.mean(
            [np.delete(scatter[i] + scatter, i).max() / np.delete(separations[i], i).min() for i in range(K)]
        )
        cross_distances = [distances[np.ix_(~mask, mask)] for mask in masks]
        cop = sum(
            mask.sum() * s / d.max(1).min() for mask, s, d in zip(masks, scatter, cross_distances, strict=True)
        ) / len(points)
        dunn = min(d.min() for d in cross_distances) / max(distances[np.ix_(mask, mask)].max() for mask in masks)
        variances = [np.linalg.norm(points[mask].var(0)) for mask in masks]
        radius, density = np.sqrt(sum(variances)) / K, 0.0
        centroid_counts = [(cdist(points[masks[i]], [centroids[i]]) <= radius).sum() for i in range(K)]
        for i, j in zip(*np.triu_indices(K, 1), strict=True):
            midpoint_count = (cdist(points[masks[i] | masks[j]], [(centroids[i] + centroids[j]) / 2]) <= radius).sum()
            density += 2 * midpoint_count / max(centroid_counts[i], centroid_counts[j], 1)
        s_dbw = np.mean(variances) / np.linalg.norm(points.var(0)) + density / (K * (K - 1))
        silhouette = metrics.silhouette_score(distances, labels, metric="precomputed")
        library_indices = metrics.calinski_harabasz_score(points, labels), metrics.davies_bouldin_score(points, labels)
        print(K, silhouette, *library_indices, db_star, cop, s_dbw, dunn)


if __name__ == "__main__":
    {"ingest": measure_densities, "read": read_files, "sweep": sweep_cluster_counts}[sys.argv[1]](*sys.argv[2:])
