# A fraud model on simulated card payments.
models:
  fraud:
    topic: predictions
    reference: fraud.reference.json
    fields:
      timestamp: ts
      features: features
      score: score
      version: version
      id: id
      challenger: challenger_score
    labels:
      topic: labels
      fields: {timestamp: ts, label: fraud}
      horizon: 2d
    performance:
      step: 30m
      windows: [24h, 7d]
    bucket: 5m
    windows: [1h, 12h]
    segments: [country]
    owner: fraud-team
    lineage:
      training_data: 14 days of simulated payments
      rollback_target: v7
