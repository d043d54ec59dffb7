roles:
  tiny:
    model: {repo: HuggingFaceTB/SmolLM2-135M-Instruct, quant: Q8_0, context_length: 2048}
  small:
    model: {repo: HuggingFaceTB/SmolLM2-360M-Instruct, quant: Q8_0, context_length: 2048}
training:
  retriever: {steps: 12, batch: 16}
  writer: {steps: 12}
  coder: {steps: 2}
  feedback_units: 5
  samples: 3
  evaluation_units: 3
