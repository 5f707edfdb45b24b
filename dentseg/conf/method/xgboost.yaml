_target_: dentseg.methods.features.classifier.FeatureClassifier
name: xgboost
features: ${features}
enhance: ${enhance}
selection: ${selection}
class_weights: ${class_weights}
estimator: xgboost.XGBClassifier
parameters: {n_estimators: 100, max_depth: 6}
