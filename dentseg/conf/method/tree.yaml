_target_: dentseg.methods.features.classifier.FeatureClassifier
name: tree
features: ${features}
enhance: ${enhance}
selection: ${selection}
class_weights: ${class_weights}
estimator: sklearn.tree.DecisionTreeClassifier
parameters: {criterion: gini, max_depth: 20}
