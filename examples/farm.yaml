# Two pretend cards, for trying croft without a GPU: croft farm apply examples/farm.yaml
fleets:
  here: {backend: local, cards: "A100-40GB:2", cpus: 16}
