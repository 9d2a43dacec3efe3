use berth_catalog::{CheckpointFormat, Dtype, Model};

use crate::{assert_near, assert_refused};

const Q4_K: u32 = 12;
const Q6_K: u32 = 14;

/// Writes the header of a GGUF file.
#[derive(Default)]
struct Writer {
    keys: Vec<Vec<u8>>,
    tensors: Vec<Vec<u8>>,
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

impl Writer {
    fn of(architecture: &str, numbers: &[(&str, u32)]) -> Self {
        let named = Self::default().key("general.architecture", 8, text(architecture));
        numbers
            .iter()
            .fold(named, |file, (key, number)| file.number(&format!("{architecture}.{key}"), *number))
    }

    fn key(mut self, key: &str, kind: u32, value: Vec<u8>) -> Self {
        self.keys.push([text(key), kind.to_le_bytes().into(), value].concat());
        self
    }

    fn number(self, key: &str, number: u32) -> Self {
        self.key(key, 4, number.to_le_bytes().into())
    }

    fn list(self, key: &str, kind: u32, entries: Vec<Vec<u8>>) -> Self {
        let start = [&kind.to_le_bytes()[..], &(entries.len() as u64).to_le_bytes()].concat();
        self.key(key, 9, [start, entries.concat()].concat())
    }

    fn matrix(mut self, name: &str, shape: [u64; 2], kind: u32) -> Self {
        let shape = shape.map(u64::to_le_bytes).concat();
        self.tensors.push(
            [text(name), 2u32.to_le_bytes().into(), shape, kind.to_le_bytes().into(), vec![0; 8]].concat(),
        );
        self
    }

    fn bytes(&self) -> Vec<u8> {
        let counts = [self.tensors.len(), self.keys.len()].map(|count| (count as u64).to_le_bytes()).concat();
        [b"GGUF\x03\0\0\0".to_vec(), counts, self.keys.concat(), self.tensors.concat()].concat()
    }

    fn model(&self) -> berth_catalog::Result<Model> {
        Model::from_gguf("model", &self.bytes()[..])
    }
}

/// The metadata of Llama 3.1 8B in Q4_K_M.
fn llama() -> Writer {
    let sizes = [
        ("block_count", 32),
        ("context_length", 131_072),
        ("embedding_length", 4096),
        ("feed_forward_length", 14_336),
        ("attention.head_count", 32),
        ("attention.head_count_kv", 8),
        ("rope.dimension_count", 128),
    ];
    let tokens = vec![text("a"); 128_256];
    Writer::of("llama", &sizes).number("general.file_type", 15).list("tokenizer.ggml.tokens", 8, tokens)
}

/// Attention in Q6_K and everything else in Q4_K.
fn with_tensors(file: Writer, layers: u32) -> Writer {
    let file = file.matrix("token_embd.weight", [4096, 128_256], Q4_K).matrix(
        "output.weight",
        [4096, 128_256],
        Q4_K,
    );
    (0..layers).fold(file, |file, layer| {
        file.matrix(&format!("blk.{layer}.attn_qkv.weight"), [4096, 10_240], Q6_K).matrix(
            &format!("blk.{layer}.ffn_up.weight"),
            [4096, 3 * 14_336],
            Q4_K,
        )
    })
}

#[test]
fn a_file_is_sized_by_its_tensors() {
    let model = with_tensors(llama(), 32).model().unwrap();
    let attention = 32.0 * 4096.0 * 10_240.0;
    assert_eq!((model.total_params(), model.kv_bytes_per_token(Dtype::Fp16)), (8_030_261_248, 131_072.0));
    assert_near(
        model.weights().bytes(),
        (attention * 210.0 + (8_030_261_248.0 - attention) * 144.0) / 256.0,
        1e-3,
    );
    assert_eq!((model.weight_dtype().name(), model.assumptions.len()), ("q4_k_m", 0));
    model.check().unwrap();
}

#[test]
fn one_part_of_a_split_file_stands_for_all() {
    let whole = with_tensors(llama(), 32).model().unwrap();
    let first_part = with_tensors(llama().number("split.count", 4), 8).model().unwrap();
    assert_eq!((first_part.weights().bytes(), first_part.assumptions.len()), (whole.weights().bytes(), 0));
    assert_near(llama().model().unwrap().weights().bytes(), 4.58 * f64::from(1 << 30), 0.003);
}

#[test]
fn tensors_that_the_metadata_does_not_explain_are_a_warning() {
    assert!(with_tensors(llama(), 48).model().unwrap().assumptions[0].contains("tensors hold 11.52 billion"));
}

#[test]
fn a_file_is_found_in_its_folder_and_served_by_its_path() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["llama-00001-of-00002.gguf", "llama-00002-of-00002.gguf", "mmproj-f16.gguf"] {
        std::fs::write(folder.path().join(name), llama().bytes()).unwrap();
    }
    let model = Model::load(folder.path().to_str().unwrap()).unwrap();
    assert!(
        model.format == CheckpointFormat::Gguf && model.checkpoint.unwrap().ends_with("00001-of-00002.gguf")
    );
    std::fs::write(folder.path().join("other.gguf"), llama().bytes()).unwrap();
    assert_refused(Model::load(folder.path().to_str().unwrap()), "has 2 models");
}

#[test]
fn newer_families_come_out_as_from_their_configs() {
    let common = |layers, width, heads, vocabulary| {
        vec![
            ("block_count", layers),
            ("embedding_length", width),
            ("attention.head_count", heads),
            ("vocab_size", vocabulary),
            ("context_length", 262_144),
        ]
    };
    let gemma = [
        ("feed_forward_length", 21_504),
        ("attention.key_length", 512),
        ("attention.value_length", 512),
        ("attention.key_length_swa", 256),
        ("attention.sliding_window", 1024),
    ];
    let slides = || (1..=60).map(|layer| layer % 6 != 0);
    let kv_heads = slides().map(|slides| if slides { 16u32 } else { 4 }.to_le_bytes().into()).collect();
    let gemma = Writer::of("gemma4", &[common(60, 5376, 32, 262_144), gemma.into()].concat())
        .list(
            "gemma4.attention.sliding_window_pattern",
            7,
            slides().map(|slides| vec![slides.into()]).collect(),
        )
        .list("gemma4.attention.head_count_kv", 4, kv_heads);
    let qwen = [
        ("feed_forward_length", 17_408),
        ("attention.head_count_kv", 4),
        ("attention.key_length", 256),
        ("nextn_predict_layers", 1),
        ("ssm.conv_kernel", 4),
        ("ssm.state_size", 128),
        ("ssm.group_count", 16),
        ("ssm.time_step_rank", 48),
        ("ssm.inner_size", 6144),
    ];
    let qwen = Writer::of("qwen35", &[common(65, 5120, 24, 248_320), qwen.into()].concat());
    let deepseek = [
        ("feed_forward_length", 18_432),
        ("leading_dense_block_count", 3),
        ("attention.head_count_kv", 1),
        ("attention.q_lora_rank", 1536),
        ("attention.kv_lora_rank", 512),
        ("attention.key_length", 576),
        ("attention.value_length", 512),
        ("attention.key_length_mla", 192),
        ("attention.value_length_mla", 128),
        ("rope.dimension_count", 64),
        ("expert_count", 256),
        ("expert_used_count", 8),
        ("expert_shared_count", 1),
        ("expert_feed_forward_length", 2048),
    ];
    let deepseek = Writer::of("deepseek2", &[common(61, 7168, 128, 129_280), deepseek.into()].concat());
    for (file, key) in [(gemma, "gemma4-31b"), (qwen, "qwen3.6-27b"), (deepseek, "deepseek-v3")] {
        let sizes = |model: &Model| (model.total_params(), model.attention.clone(), model.state_bytes());
        let model = file.number("general.file_type", 7).model().unwrap();
        assert_eq!(sizes(&model), sizes(&Model::find(key).unwrap()));
        assert_eq!(model.assumptions, [""; 0]);
    }
}

#[test]
fn a_file_that_cannot_be_sized_is_refused_with_a_remedy() {
    let read = |bytes: &[u8]| Model::from_gguf("model", bytes);
    assert_refused(Model::load("org/name-GGUF:Q4_K_M"), "with `Q4_K_M` as --weight-dtype");
    assert_refused(read(b"<html>"), "does not start with `GGUF`");
    assert_refused(read(&llama().bytes()[..200]), "the file ends inside it; download the file again");
    assert_refused(read(&[&b"GGUF\x03\0\0\0"[..], &[255; 16]].concat()), "and the limit is 200000");
    assert_refused(Writer::default().model(), "its GGUF type as --weight-dtype");
    assert_refused(Writer::of("bert", &[("pooling_type", 1)]).model(), "embedding or pooling");
    assert_refused(Writer::of("clip", &[]).model(), "vision projector");
    assert_refused(llama().matrix("output.weight", [1, 1], 99).model(), "tensor type 99 is not known");
}
