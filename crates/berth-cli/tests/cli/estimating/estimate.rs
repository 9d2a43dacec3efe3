use super::{form, keys, words};
use crate::run::{answer, berth, json, refusal};

#[test]
fn the_fleet_is_ranked_by_cost_and_a_chip_without_a_price_is_skipped_aloud() {
    let output = berth(&words("estimate --model llama3-70b --json")).assert().success().get_output().clone();
    let rows: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    let costs: Vec<_> =
        rows.iter().map(|row| row["cost_per_mtok"].as_f64().unwrap_or(f64::INFINITY)).collect();
    assert!(costs.is_sorted() && rows.iter().all(|row| row["silicon"] != "gaudi3"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("gaudi3"));
    insta::assert_snapshot!(keys(&rows[0]));
}

#[test]
fn cost_is_the_price_over_the_throughput() {
    let row = &json(&words("estimate --model llama3-70b --silicon h100-sxm --tp 8 --price-hr 3"))[0];
    let expected = 8.0 * 3.0 / 3600.0 / row["tokens_per_s"].as_f64().unwrap() * 1e6;
    assert!((row["cost_per_mtok"].as_f64().unwrap() - expected).abs() < 1e-9);
}

#[test]
fn a_price_list_is_rented_by_whole_instances() {
    let line = "estimate --model llama3-8b --silicon h100-sxm --prices examples/prices.csv";
    assert_eq!(json(&words(line))[0]["price_hr"], 23.2);
    assert_eq!(json(&words(&format!("{line} --spot")))[0]["price_hr"], 12.0);
}

#[test]
fn the_users_own_accelerator_is_a_prior_and_can_be_priced_by_its_key() {
    let row =
        &json(&words("estimate --model llama3-8b --silicon examples/a100-pcie.toml --prices a100-pcie=2"))[0];
    assert_eq!((&row["provenance"], &row["price_hr"]), (&"prior".into(), &2.0.into()));
}

#[test]
fn the_estimate_table_keeps_its_form() {
    let line = "estimate --model llama3-70b --silicon h200-sxm t4 --rate 0.1 --ttft p99:900ms";
    insta::assert_snapshot!(form(&answer(&words(line))));
}

#[test]
fn the_premium_table_keeps_its_form() {
    let line = "premium --model llama3-8b --silicon l40s h100-pcie --prices l40s=0.1 h100-pcie=9";
    insta::assert_snapshot!(form(&answer(&words(line))));
    assert_eq!(json(&words(line))[1]["basis"], "PREDICTED");
}

#[test]
fn the_list_says_what_stands_behind_each_accelerator() {
    let listing = json(&["list"]);
    for row in listing["silicon"].as_array().unwrap() {
        let measured = row["rows"].as_u64().unwrap() > 0;
        assert_eq!(row["provenance"], if measured { "MEASURED" } else { "prior" });
        assert_eq!(row["error_pct"].is_number(), measured);
    }
    let text = answer(&["list"]);
    let is_sample = |line: &&str| {
        ["silicon", "h100-sxm", "gaudi3", "model", "deepseek-v3"].contains(words(line).first().unwrap_or(&""))
    };
    insta::assert_snapshot!(form(&Vec::from_iter(text.lines().filter(is_sample)).join("\n")));
}

#[test]
fn bad_input_is_refused_with_the_cause() {
    for (flags, cause) in [
        ("--batch -4", "--batch"),
        ("--prompt 0", "--prompt"),
        ("--batch 2000000", "`batch` must be between"),
        ("--price-hr nan", "--price-hr"),
        ("--price-hr 0", "`price_hr` must be between"),
        ("--prompt 200000", "beyond the model's context of 131,072"),
        ("--silicon h100-smx", "did you mean `h100-sxm`"),
        ("--silicon gaudi3", "no price for gaudi3"),
        ("--spot", "--prices FILE"),
        ("--ttft p50:1s", "p99 targets only"),
    ] {
        let message = refusal(&words(&format!("estimate --model llama3-8b {flags}")));
        assert!(message.contains(cause), "{flags}: {message}");
    }
}
