# encoding/json is deterministic: it sorts map keys. workflowcheck follows it through reflect into the garbage collector.
decls:
  encoding/json.Marshal: false
  encoding/json.Unmarshal: false
  (*encoding/json.Decoder).Decode: false
  # A tier's spec is found by reflection over the fields of plan.Tier, in the order of their declaration.
  (stagger.dev/stagger/config/plan.Tier).specs: false
