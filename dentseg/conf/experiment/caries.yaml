# @package _global_
# The caries paper's grid: four selections by six classifiers.
defaults:
  - override /task: caries

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      selection: none,pca,forest,chi2
      method: knn,svm,forest,naive-bayes,logistic,xgboost
      fold: range(${folds})
