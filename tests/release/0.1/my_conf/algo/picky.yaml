defaults: [awr, _self_]
_target_: picky.Picky
cutoff: 0.5
lam: 0.7
copies: 2
rollout: 9
