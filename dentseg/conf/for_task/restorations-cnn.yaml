# @package _global_
# With a class of a few cases, weights cost this network more accuracy than they gain it recall.
class_weights: false
