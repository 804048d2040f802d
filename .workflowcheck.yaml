# encoding/json is deterministic: it sorts map keys. workflowcheck follows it through reflect into the garbage collector.
decls:
  encoding/json.Marshal: false
  encoding/json.Unmarshal: false
  (*encoding/json.Decoder).Decode: false
