use super::{CHAT, words};
use crate::run::{answer, json, refusal};

#[test]
fn the_manifest_has_the_arguments_of_the_plans_launch_line() {
    for engine in ["vllm", "sglang"] {
        let folder = tempfile::tempdir().unwrap();
        let [plan, out] = ["plan.json", "out"].map(|name| folder.path().join(name).display().to_string());
        let job = format!(
            "plan --model llama3-8b --silicon h100-sxm --tp 1 --engine {engine} {CHAT} --ttft p90:2s --out"
        );
        let launch = json(&words(&job, &[&plan]))["pick"]["launch"].as_str().unwrap().to_owned();
        let deploy = words("deploy --to kubernetes --plan", &[&plan, "--out", &out]);
        assert!(answer(&deploy).contains("kubectl apply -f"));

        let manifest = std::fs::read_to_string(folder.path().join("out/llama3-8b.yaml")).unwrap();
        let items = manifest
            .split_once("command:")
            .unwrap()
            .1
            .lines()
            .filter_map(|line| line.trim().strip_prefix("- "));
        let arguments = items.map(|item| item.trim_matches('"')).collect::<Vec<_>>().join(" ");
        assert!(arguments.starts_with(&launch), "{launch}\n{arguments}");
        assert!(refusal(&deploy).contains("add --force"));
    }
}

#[test]
fn a_plan_of_the_first_format_is_deployed() {
    let folder = tempfile::tempdir().unwrap();
    let line = "deploy --plan tests/fixtures/formats/plan-v1.json --to compose --out";
    let deployed = json(&words(line, &[folder.path().to_str().unwrap()]));
    let file = std::fs::read_to_string(deployed["files"][0].as_str().unwrap()).unwrap();
    assert!(file.contains("meta-llama/Llama-3.1-8B-Instruct") && file.contains("\"2048\""), "{file}");
}
