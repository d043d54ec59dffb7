roles:
  tiny:
    model: {repo: HuggingFaceTB/SmolLM2-135M-Instruct, quant: Q8_0, context_length: 2048}
  small:
    model: {repo: HuggingFaceTB/SmolLM2-360M-Instruct, quant: Q8_0, context_length: 2048}
