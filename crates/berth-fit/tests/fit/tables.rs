use berth_catalog::{Dtype, Engine};
use berth_files::Input;
use berth_fit::{CaseTable, Load, Stat, cases_csv};

fn read(text: &str) -> berth_files::Result<CaseTable> {
    CaseTable::from_input(Input::from_bytes("cases.csv", text.as_bytes())?, None)
}

const FULL: &str = "\
engine,engine_version,silicon,tp,model,weight_dtype,max_num_seqs,prompt_tokens,output_tokens,load,concurrency,stat,tpot_ms
sglang,0.5.2rc2,h100-sxm,4,llama3-70b,fp8,64,921.6,128,closed,16.0,median,12.5
";

#[test]
fn every_layout_flag_may_be_a_column() {
    let case = &read(FULL).unwrap().into_cases().unwrap()[0];
    let layout = case.layout;
    assert_eq!(layout.engine.to_string(), "sglang@0.5");
    assert_eq!((layout.tp, layout.weight_dtype, layout.max_num_seqs), (4, Some(Dtype::Fp8), Some(64)));
    assert_eq!(
        (case.load, case.requests(), case.stat),
        (Load::Closed { concurrency: 16 }, 160, Stat::Median)
    );
    assert_eq!((case.prompt_tokens, case.measured.tpot_ms), (921.6, Some(12.5)));
}

#[test]
fn a_written_table_reads_back_the_same() {
    let cases = read(FULL).unwrap().into_cases().unwrap();
    assert_eq!(read(&cases_csv(&cases)).unwrap().into_cases().unwrap(), cases);
}

#[test]
fn the_load_follows_from_the_columns_that_are_filled() {
    let text = "model,silicon,prompt_tokens,output_tokens,concurrency,rate_rps\n\
                llama3-8b,l4,9,9,,\nllama3-8b,l4,9,9,8,\nllama3-8b,l4,9,9,,2.5\n";
    let loads: Vec<Load> = read(text).unwrap().into_cases().unwrap().iter().map(|case| case.load).collect();
    let closed = |concurrency| Load::Closed { concurrency };
    assert_eq!(loads, [closed(1), closed(8), Load::Poisson { rate_rps: 2.5 }]);
}

#[test]
fn a_bad_row_names_its_line_and_leaves_the_others() {
    let rows = [
        ("llama3-8b,h100-sxm,0,9,closed,4", "prompt_tokens is 0"),
        ("llama3-8b,h100-sxm,9,9,closd,4", "did you mean `closed`"),
        ("llama3-8b,h100-sxm,9,9,poisson,4", "needs a rate_rps"),
        ("llama3-8b,h100-sxm,9,9,burst,99999999999", "concurrency is"),
        ("llama3-8b,h1000,9,9,closed,4", "unknown silicon"),
        (",h100-sxm,9,9,closed,4", "names no model"),
    ];
    for (row, cause) in rows {
        let header = "model,silicon,prompt_tokens,output_tokens,load,concurrency";
        let table = read(&format!("{header}\n{row}\nllama3-8b,l4,9,9,burst,2\n")).unwrap();
        let refusal = table.rows[0].case.as_ref().unwrap_err().to_string();
        assert!(refusal.starts_with("cases.csv:2") && refusal.contains(cause), "{refusal}");
        assert!(table.rows[1].case.is_ok());
    }
}

#[test]
fn an_unknown_engine_is_taken_as_the_default_aloud() {
    let row = &read(&FULL.replace("sglang", "lmdeploy")).unwrap().rows[0];
    assert_eq!(row.case.as_ref().unwrap().layout.engine, Engine::default());
    assert!(row.note.as_ref().unwrap().contains("lmdeploy"));
}

#[test]
fn a_table_without_rows_or_a_needed_column_is_refused() {
    let refusal = |text| read(text).unwrap_err().to_string();
    assert!(refusal("model,silicon,prompt_tokens,output_tokens\n").contains("no rows"));
    assert!(refusal("model,prompt_tokens,output_tokens\nllama3-8b,9,9\n").contains("`silicon`"));
}

#[test]
fn a_column_under_a_flags_name_is_read_and_a_near_miss_is_remarked_on() {
    let header = "model,silicon,prompt_tokens,output_tokens,rate,tensor_parallel_size,max_num_seq,owner";
    let row = &read(&format!("{header}\nllama3-8b,h100-sxm,9,9,50,4,2,me\n")).unwrap().rows[0];
    let case = row.case.as_ref().unwrap();
    assert_eq!((case.load, case.layout.tp), (Load::Poisson { rate_rps: 50.0 }, 4));
    let remark = "the column `max_num_seq` is not read: name it `max_num_seqs` if that is what it means";
    assert_eq!(row.note.as_deref(), Some(remark));
}

#[test]
fn a_row_may_be_a_whole_fleet_with_its_tails() {
    let text = "model,silicon,tp,replicas,prefill_replicas,prefill_tp,draft_tokens,acceptance_rate,\
                prompt_tokens,output_tokens,load,rate_rps,ttft_p99_ms,tpot_p99_ms\n\
                llama3-70b,h100-sxm,8,3,2,4,2,0.7,900,90,constant,5,800,30\n";
    let cases = read(text).unwrap().into_cases().unwrap();
    let (case, prefill) = (&cases[0], cases[0].prefill.unwrap());
    assert_eq!((case.replicas, prefill.replicas, prefill.layout.tp), (3, 2, 4));
    assert_eq!((case.load, case.draft.unwrap().tokens), (Load::Constant { rate_rps: 5.0 }, 2));
    assert_eq!((case.measured.ttft_p99_ms, case.measured.tpot_p99_ms), (Some(800.0), Some(30.0)));
    assert_eq!(read(&cases_csv(&cases)).unwrap().into_cases().unwrap(), cases);
    let refusal = read(&text.replace("0.7", "")).unwrap().into_cases().unwrap_err().to_string();
    assert!(refusal.contains("needs an acceptance_rate"), "{refusal}");
}
