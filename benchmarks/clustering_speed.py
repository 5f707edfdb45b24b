"""The histogram methods beside the libraries on all pixels, from the same start."""

from pathlib import Path

import numpy as np
import skfuzzy
import sklearn.cluster
import sklearn.mixture
from common import alone, parser, peak_memory_mb, radiograph, seconds

from dentseg.data.cases import Pixels
from dentseg.data.resize import resize
from dentseg.methods.clustering import spatial
from dentseg.methods.clustering.fuzzy import FuzzyCMeans
from dentseg.methods.clustering.grey import GaussianMixture, KMeans
from dentseg.methods.clustering.objectives import Fcm
from dentseg.methods.clustering.points import Histogram, starting_centres

K = 3


def ours(method, image):
    """From the image to a label for every pixel."""
    points = method.points(image)
    return points.to_pixels(method.partition(points, K).labels).ravel()


def references(image):
    pixels, start = image.reshape(-1, 1) / 255, starting_centres(Histogram.of(image), K)
    groups = [pixels[ours(KMeans(), image) == cluster] for cluster in range(K)]
    mixture = sklearn.mixture.GaussianMixture(
        K,
        init_params="random_from_data",  # the cheapest; the three below replace its result
        weights_init=[len(group) / len(pixels) for group in groups],
        means_init=[group.mean(0) for group in groups],
        precisions_init=[[[1 / (group.var() + 1e-6)]] for group in groups],
    )
    first = Fcm().memberships((pixels - start.T) ** 2).T
    return {
        KMeans: lambda: sklearn.cluster.KMeans(K, init=start, tol=0).fit_predict(pixels),
        GaussianMixture: lambda: mixture.fit_predict(pixels),
        FuzzyCMeans: lambda: skfuzzy.cmeans(pixels.T, K, 2, 1e-3, 1000, init=first)[1].argmax(0),
    }


def spatial_cost(name, image):
    method = getattr(spatial, name)()
    method.value = 64 if name == "Ward" else max(method.candidates([Pixels.of(image)]))
    taken = seconds(lambda: method.predict(Pixels.of(image)), repeats=3)
    helper = spatial.get_reusable_executor(spatial.cores())
    memory = peak_memory_mb() + (helper.submit(peak_memory_mb).result() if name == "Ward" else 0)
    helper.shutdown()
    return taken, memory


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("image", type=Path, nargs="?", help="else a phantom")
    options.add_argument("--quick", action="store_true", help="only the comparisons")
    given = options.parse_args()
    image = radiograph(given.image)
    for kind, reference in references(image).items():
        method, results = kind(), []
        repeats = 5 if kind is KMeans else 1
        slow = seconds(lambda f=reference, kept=results: kept.append(f()), repeats, kind is KMeans)
        fast = seconds(lambda method=method: ours(method, image), repeats=21)
        alike = np.mean(ours(method, image) == results[0])
        print(
            f"{kind.__name__:16}{slow:7.3f} s against {fast * 1000:5.1f} ms: "
            f"{slow / fast:5.0f}×, {alike:.3%} of pixels alike"
        )
    for name in () if given.quick else ("Dbscan", "Ward"):
        for picture in (image, resize(image, (6460, 3360))):
            taken, memory = alone(spatial_cost, name, picture)
            print(f"{name:8}{picture.shape[1]}×{picture.shape[0]}: {taken:.2f} s, {memory:.0f} MB")
