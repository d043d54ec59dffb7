roles:
  small:
    model: {repo: HuggingFaceTB/SmolLM2-360M-Instruct, quant: Q8_0, context_length: 2048}
ladder:
  - {role: small, attempts: 8}
