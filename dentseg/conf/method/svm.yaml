_target_: dentseg.methods.features.classifier.FeatureClassifier
name: svm
features: ${features}
enhance: ${enhance}
selection: ${selection}
class_weights: ${class_weights}
estimator: sklearn.svm.SVC
parameters: {C: 10, gamma: 0.1}
