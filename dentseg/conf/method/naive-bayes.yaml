_target_: dentseg.methods.features.classifier.FeatureClassifier
name: naive-bayes
features: ${features}
enhance: ${enhance}
selection: ${selection}
class_weights: ${class_weights}
estimator: sklearn.naive_bayes.GaussianNB
parameters: {}
