_target_: dentseg.methods.features.classifier.FeatureClassifier
name: logistic
features: ${features}
enhance: ${enhance}
selection: ${selection}
class_weights: ${class_weights}
estimator: sklearn.linear_model.LogisticRegression
parameters: {C: 1.0, max_iter: 2000}
