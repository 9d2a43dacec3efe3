//! The shell command that starts one replica. Defaults move between releases, so limits are spelt out.

use std::fmt::Display;

use berth_catalog::{Dtype, EngineKind};
use berth_physics::{Layout, Replica};
use serde_json::json;

use crate::deployment::Deployment;

/// The first SGLang with `--attn-dp-size`.
const SGLANG_ATTENTION_DP_FROM: (u32, u32) = (1, 0);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Both,
    Prefill,
    Decode,
}

pub(crate) struct Launch<'a> {
    pub(crate) deployment: &'a Deployment,
    pub(crate) layout: &'a Layout,
    pub(crate) replica: &'a Replica,
    pub(crate) role: Role,
}

struct Line(String);

impl Line {
    /// Adds text that is already fit for the shell.
    fn raw(&mut self, text: &str) -> &mut Self {
        self.0 += " ";
        self.0 += text;
        self
    }

    fn flag(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.raw(name).raw(&quoted(&value.to_string()))
    }

    fn flag_if(&mut self, name: &str, value: Option<impl Display>) -> &mut Self {
        value.into_iter().fold(self, |line, value| line.flag(name, value))
    }

    fn raw_if(&mut self, wanted: bool, text: &str) -> &mut Self {
        if wanted { self.raw(text) } else { self }
    }
}

fn quoted(word: &str) -> String {
    let word = word.replace(char::is_control, " ");
    shlex::try_quote(&word).expect("the word holds no NUL").into_owned()
}

fn above_one(count: u32) -> Option<u32> {
    (count > 1).then_some(count)
}

impl Launch<'_> {
    pub(crate) fn line(&self) -> String {
        let settings = &self.replica.settings;
        let (seqs, tokens, context) =
            (settings.max_num_seqs, settings.max_num_batched_tokens, settings.max_model_len);
        match settings.engine.kind {
            EngineKind::Vllm => self.vllm(),
            EngineKind::Sglang => self.sglang(),
            EngineKind::LlamaCpp => {
                format!(
                    "llama-server -m \"$MODEL\" -np {seqs} -c {} --metrics",
                    u64::from(seqs) * u64::from(context)
                )
            }
            EngineKind::Trtllm => format!(
                "# TensorRT-LLM with tp {}, pp {}, {seqs} requests and {tokens} tokens a step, and a context of {context}",
                settings.tp, settings.pp
            ),
        }
    }

    fn vllm(&self) -> String {
        let (settings, features) = (&self.replica.settings, &self.deployment.features);
        // Each rank of data-parallel attention has limits of its own.
        let ranks = settings.attention_dp();
        let tokens = settings.chunk_tokens();
        let mut line = Line(format!("vllm serve {}", self.checkpoint()));
        line.flag_if("--tensor-parallel-size", above_one(settings.tp / ranks))
            .flag_if("--data-parallel-size", above_one(ranks))
            .flag_if("--pipeline-parallel-size", above_one(settings.pp))
            .raw_if(settings.ep > 1, "--enable-expert-parallel")
            .flag("--max-model-len", settings.max_model_len)
            .flag("--max-num-seqs", settings.max_num_seqs.div_ceil(ranks).min(tokens))
            .flag("--max-num-batched-tokens", tokens)
            .flag("--gpu-memory-utilization", settings.gpu_memory_utilization)
            .flag_if("--block-size", self.layout.block_size)
            .flag_if("--kv-cache-dtype", (settings.kv_dtype == Dtype::Fp8).then_some("fp8"))
            .raw_if(!features.prefix_caching, "--no-enable-prefix-caching");
        self.precision(&mut line);
        if self.role != Role::Both {
            let role = if self.role == Role::Prefill { "kv_producer" } else { "kv_consumer" };
            line.flag("--kv-transfer-config", json!({"kv_connector": "NixlConnector", "kv_role": role}));
        }
        if let Some((draft_tokens, draft)) = self.draft() {
            let mut config = json!({"method": draft.vllm_method, "num_speculative_tokens": draft_tokens});
            if let Some(model) = draft.model {
                config["model"] = model.into();
            }
            line.flag("--speculative-config", config);
        }
        self.nodes(&mut line, "--master-addr \"$HEAD_ADDRESS\"");
        line.0
    }

    fn sglang(&self) -> String {
        let (settings, features) = (&self.replica.settings, &self.deployment.features);
        let mut line = Line(format!("python -m sglang.launch_server --model-path {}", self.checkpoint()));
        line.flag_if("--tp-size", above_one(settings.tp))
            .flag_if("--pp-size", above_one(settings.pp))
            .flag_if("--ep-size", above_one(settings.ep));
        match above_one(settings.attention_dp()) {
            Some(ranks)
                if settings.engine.version.is_some_and(|version| version < SGLANG_ATTENTION_DP_FROM) =>
            {
                line.flag("--dp-size", ranks).raw("--enable-dp-attention")
            }
            ranks => line.flag_if("--attn-dp-size", ranks),
        };
        line.flag("--context-length", settings.max_model_len)
            .flag("--max-running-requests", settings.max_num_seqs)
            .flag("--chunked-prefill-size", settings.max_num_batched_tokens)
            .flag("--mem-fraction-static", settings.gpu_memory_utilization)
            .flag_if("--page-size", self.layout.block_size)
            .flag_if("--kv-cache-dtype", (settings.kv_dtype == Dtype::Fp8).then_some("fp8_e4m3"))
            .raw_if(!features.prefix_caching, "--disable-radix-cache")
            .raw_if(self.role == Role::Prefill, "--disaggregation-mode prefill")
            .raw_if(self.role == Role::Decode, "--disaggregation-mode decode");
        self.precision(&mut line);
        if let Some((draft_tokens, draft)) = self.draft() {
            line.flag("--speculative-algorithm", draft.sglang_algorithm)
                .flag_if("--speculative-draft-model-path", draft.model)
                .flag("--speculative-num-steps", draft_tokens)
                .flag("--speculative-eagle-topk", 1)
                .flag("--speculative-num-draft-tokens", draft_tokens + 1);
        }
        self.nodes(&mut line, "--dist-init-addr \"$HEAD_ADDRESS:5000\"");
        line.raw("--enable-metrics");
        line.0
    }

    /// Engines convert 16-bit weights to FP8 as they load; any other change needs another checkpoint.
    fn converts(&self) -> bool {
        self.deployment.model.quantization.is_none() && self.replica.settings.weight_dtype == Dtype::Fp8
    }

    fn checkpoint(&self) -> String {
        let (model, wanted) = (&self.deployment.model, self.replica.settings.weight_dtype);
        let unquantised = model.quantization.is_none() && wanted.bits() >= 16;
        let usable = wanted == model.weight_dtype() || unquantised || self.converts();
        match model.checkpoint.as_deref().filter(|_| usable) {
            Some(folder) if folder.starts_with('-') => quoted(&format!("./{folder}")),
            Some(checkpoint) => quoted(checkpoint),
            None => "\"$MODEL\"".into(),
        }
    }

    fn precision(&self, line: &mut Line) {
        let half = self.replica.silicon.fp16_only || self.layout.weight_dtype == Some(Dtype::Fp16);
        line.raw_if(self.converts(), "--quantization fp8").raw_if(half, "--dtype half");
    }

    fn nodes(&self, line: &mut Line, head: &str) {
        if let Some(nodes) = above_one(self.replica.settings.nodes) {
            line.flag("--nnodes", nodes).raw("--node-rank \"$NODE_RANK\"").raw(head);
        }
    }

    fn draft(&self) -> Option<(u32, Draft<'_>)> {
        let speculation =
            self.deployment.features.speculation.as_ref().filter(|_| self.role != Role::Prefill)?;
        Some((
            speculation.draft_tokens,
            Draft::named(speculation.draft_model.as_deref().unwrap_or("DRAFT_MODEL")),
        ))
    }
}

struct Draft<'a> {
    vllm_method: &'static str,
    sglang_algorithm: &'static str,
    model: Option<&'a str>,
}

impl<'a> Draft<'a> {
    /// EAGLE heads say so in their names.
    fn named(name: &'a str) -> Self {
        let (vllm_method, sglang_algorithm) = match name.to_lowercase() {
            lower if lower == "mtp" => {
                return Self { vllm_method: "mtp", sglang_algorithm: "NEXTN", model: None };
            }
            lower if lower.contains("eagle3") => ("eagle3", "EAGLE3"),
            lower if lower.contains("eagle") => ("eagle", "EAGLE"),
            _ => ("draft_model", "STANDALONE"),
        };
        Self { vllm_method, sglang_algorithm, model: Some(name) }
    }
}
