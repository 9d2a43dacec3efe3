//! What a server says of its models at `/v1/models`.

use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ListedModel {
    pub id: String,
    pub aliases: Vec<String>,
    /// The checkpoint's path or Hugging Face id (vLLM, SGLang).
    pub root: Option<String>,
    /// Most tokens of one request, prompt and output together.
    pub context_tokens: Option<u64>,
    /// llama.cpp only.
    pub params: Option<u64>,
    /// llama.cpp only.
    pub weight_bytes: Option<u64>,
}

pub(super) fn parse(body: &[u8]) -> Vec<ListedModel> {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    json["data"].as_array().into_iter().flatten().filter_map(served).collect()
}

fn served(entry: &Value) -> Option<ListedModel> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let count = |place| entry.pointer(place)?.as_u64().filter(|&count| count > 0);
    Some(ListedModel {
        id: text(&entry["id"])?,
        aliases: entry["aliases"].as_array().into_iter().flatten().filter_map(text).collect(),
        root: text(&entry["root"]),
        context_tokens: count("/max_model_len").or(count("/meta/n_ctx")),
        params: count("/meta/n_params"),
        weight_bytes: count("/meta/size"),
    })
}
