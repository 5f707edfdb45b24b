_target_: dentseg.methods.features.classifier.FeatureClassifier
name: knn
features: ${features}
enhance: ${enhance}
selection: ${selection}
class_weights: ${class_weights}
estimator: sklearn.neighbors.KNeighborsClassifier
parameters: {n_neighbors: 5, algorithm: brute}
