_target_: dentseg.methods.features.classifier.FeatureClassifier
name: hgwo-pso-svm
features: ${features}
enhance: ${enhance}
selection: hgwo-pso
swarm: {agents: 10, iterations: 100}
class_weights: ${class_weights}
estimator: sklearn.svm.SVC
grid:
  C: [0.1, 1, 10, 100]
  gamma: [0.01, 0.03, 0.1, 0.3, 1.0]
