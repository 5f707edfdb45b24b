_target_: dentseg.methods.features.classifier.FeatureClassifier
name: forest
features: ${features}
enhance: ${enhance}
selection: ${selection}
class_weights: ${class_weights}
estimator: sklearn.ensemble.RandomForestClassifier
parameters: {n_estimators: 100, criterion: gini, max_depth: 20}
