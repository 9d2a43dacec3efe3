//! Files and values as people save and type them.

use std::io::{self, Read, Write};

use berth_files::{Input, Result};
use flate2::{Compression, write::GzEncoder};

/// 2024-05-31 18:15:46 UTC, by `date -u -d '2024-05-31 18:15:46' +%s`.
const MAY_31_S: i64 = 1_717_179_346;

fn prices(bytes: &[u8]) -> Result<Vec<(String, f64, u64)>> {
    let mut table = Input::from_bytes("prices.csv", bytes)?.table(&["name", "price_hr", "count"])?;
    let [name, price, count] = ["name", "price_hr", "count"].map(|name| table.require(&[name]));
    let (name, price, count) = (name?, price?, count?);
    let mut rows = Vec::new();
    while let Some(row) = table.next_row()? {
        rows.push((row.text(name).into_owned(), row.number(price)?, row.whole(count)?));
    }
    Ok(rows)
}

fn fault(text: &str) -> String {
    prices(text.as_bytes()).unwrap_err().to_string()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut zipped = GzEncoder::new(Vec::new(), Compression::default());
    zipped.write_all(bytes).unwrap();
    zipped.finish().unwrap()
}

#[test]
fn every_spelling_of_a_table_reads_alike() {
    let clean = "name,price_hr,count\na,2.5,4096\nb,1.125,8\n";
    let texts = [
        clean,
        "\u{feff}Name , Price/hr, COUNT\r\na, 2.5, 4096\r\n\r\n,,\r\n \"b\", 1.125, 8.0",
        "name,price_hr,count\ra,2.5,4096\rb,1.125,8\r",
        "Prices; May\n\nname;price_hr;count\na;2,5;4.096\nb;1,125;8\n",
        "sep=|\nname|price_hr|count\na|$2.50|4,096\n# note\nname|price_hr|count\nb|1.125|8|\n",
        "count\tname\tprice_hr\n4 096\ta\t2.5\n8\tb\t1.125\n",
    ];
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in texts.map(|text| text.as_bytes().to_vec()).into_iter().chain([gzip(&utf16), utf16]) {
        let expected = [("a".to_owned(), 2.5, 4096), ("b".to_owned(), 1.125, 8)];
        assert_eq!(prices(&bytes).unwrap(), expected, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_number_that_reads_two_ways_is_refused() {
    assert_eq!(
        fault("name;price_hr;count\na;1.234;1\n"),
        "prices.csv:2: column `price_hr`: `1.234` is ambiguous: it may be 1234 or 1.234; write 1234 or 1.2340"
    );
    assert!(fault("name,price_hr,count\na,\"1,234\",1\n").contains("ambiguous"));
}

#[test]
fn a_bad_table_is_refused_at_its_line() {
    for (text, expected) in [
        ("", "prices.csv: the file is empty"),
        (
            "title\r\n\r\nname,price_hr,count\r\n\r\n\r\na,NaN,1\r\n",
            "prices.csv:6: column `price_hr`: `NaN` is not",
        ),
        ("name,price_hr,count\na,1,-1", "prices.csv:2: column `count`: `-1` is negative"),
        ("name,price_hr,count\na,1,1.5\n", "prices.csv:2: column `count`: `1.5` is not a whole number"),
        ("name,price_hr,count\na,1,1\nb,1", "prices.csv:3: the file is truncated"),
        ("name,price_hr,count\na,1\nb,1,1\n", "prices.csv:2: column `count`: the row is truncated"),
        ("name,price_hr,count\na,2,5,1\n", "prices.csv:2: the row has 4 cells, but the header has 3"),
        ("name,prise_hr,count\n", "prices.csv:1: there is no column `price_hr`; is `prise_hr` meant"),
        ("name,price_hr,count,Count\n", "prices.csv:1: two columns are named `count`"),
        ("PK\u{3}\u{4}\0\0", "prices.csv: this is not a text file"),
    ] {
        assert!(fault(text).starts_with(expected), "{}", fault(text));
    }
}

#[test]
fn a_cut_gzip_is_called_truncated() {
    let zipped = gzip(b"name,price_hr,count\na,2.5,4096\n");
    assert!(prices(&zipped[..zipped.len() - 9]).unwrap_err().to_string().contains("truncated"));
}

#[test]
fn endless_input_ends_at_a_limit() {
    let bomb = gzip(&vec![b'a'; 2 << 20]);
    let text = Input::from_reader("bomb", &bomb[..], 1 << 20).unwrap().text();
    assert_eq!(text.unwrap_err().to_string(), "bomb: the input is larger than the limit of 1 MiB");
    let bomb = bomb.repeat(40);
    let text = Input::from_reader("bomb", &bomb[..], 1 << 30).unwrap().text();
    assert!(text.map(drop).unwrap_err().to_string().contains("over 200 times its size"));

    let endless = b"a,b\n".chain(io::repeat(b'x'));
    let mut table = Input::from_reader("endless", endless, u64::MAX).unwrap().table(&["a", "b"]).unwrap();
    assert!(
        table.next_row().err().unwrap().to_string().contains("the row is larger than the limit of 8 MiB")
    );
}

#[test]
fn json_faults_have_a_line_and_a_suggestion() {
    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Case {
        replicas: u32,
    }
    let text = b"{\"replicas\": 2}\n\n# note\n{\"replica\": 2}\n";
    let mut lines = Input::from_bytes("cases.jsonl", text).unwrap().json_lines();
    assert_eq!(lines.next_value::<Case>().unwrap().unwrap().replicas, 2);
    assert_eq!(
        lines.next_value::<Case>().unwrap_err().to_string(),
        "cases.jsonl:4: unknown field `replica`; did you mean `replicas`?"
    );
    let cut = berth_files::parse_json::<Case>("{\n\"replicas\": ").unwrap_err();
    assert!(cut.to_string().starts_with("line 2: the JSON is truncated"));
}

#[test]
fn every_spelling_of_a_time_reads_alike() {
    for text in [
        "2024-05-31 18:15:46",
        "2024-05-31T18:15:46Z",
        "2024-05-31T20:15:46.0000000+02:00",
        "2024/5/31 13:15:46 -0500",
        "31.05.2024 18:15:46,0",
        "31/05/2024 18:15:46 UTC",
        "5/31/24 6:15:46 PM",
        "Fri, 31 May 2024 18:15:46 GMT",
        "May 31st, 2024 @ 18:15:46.000",
    ] {
        assert_eq!(berth_files::parse_timestamp_ns(text), Ok(MAY_31_S * 1_000_000_000), "{text}");
    }
    for text in ["01/02/2024", "2024-02-30", "2024-05-31 25:00", "9999-01-01", "18:15", "", "é:1"] {
        assert!(berth_files::parse_timestamp_ns(text).is_err(), "{text}");
    }
}

#[test]
fn a_later_date_settles_which_part_is_the_day() {
    let text = b"when,n\n01/05/2024 18:15:46,1\n31/05/2024 18:15:46,2\n";
    let mut table = Input::from_bytes("dates", text).unwrap().table(&["when"]).unwrap();
    let when = table.require(&["when"]).unwrap();
    let first_ns = table.next_row().unwrap().unwrap().timestamp_ns(when).unwrap();
    assert_eq!(first_ns / 1_000_000_000, MAY_31_S - 30 * 86_400);
}

#[test]
fn a_duration_needs_its_unit() {
    for (text, seconds) in [("60ms", 0.06), ("2 S", 2.0), ("1,5s", 1.5), ("1h30m", 5400.0), ("0", 0.0)] {
        assert_eq!(berth_files::parse_duration_s(text), Ok(seconds), "{text}");
    }
    for (text, cause) in [
        ("2", "no unit"),
        ("-1s", "negative"),
        ("NaNs", "not a duration"),
        ("", "not a"),
        ("9999d", "ten years"),
    ] {
        assert!(berth_files::parse_duration_s(text).unwrap_err().to_string().contains(cause), "{text}");
    }
}

#[test]
fn only_a_near_name_is_suggested() {
    let known = ["h100-sxm", "h200-sxm", "mi300x"];
    for (typed, meant) in [
        ("H100_SMX", Some("h100-sxm")),
        ("h200", Some("h200-sxm")),
        ("banana", None),
        ("掺劲揭掂掺劲揭掂", None),
    ] {
        assert_eq!(berth_files::closest(typed, known), meant);
    }
}

#[test]
fn a_failed_write_leaves_the_earlier_file_and_no_draft() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plan.json");
    berth_files::write(&path, "earlier").unwrap();
    let failed =
        berth_files::write_with(&path, |out| out.write_all(b"half").and(Err(io::Error::other("full"))));
    assert!(failed.is_err());
    assert_eq!(berth_files::read_text(&path).unwrap(), "earlier");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_formula_in_a_cell_stays_text() {
    let line = berth_files::csv_line(["=1+1", "-1.5", "@x", "a,\"b\"", "plain"]);
    assert_eq!(line, "'=1+1,-1.5,'@x,\"a,\"\"b\"\"\",plain\n");
}

#[test]
fn outputs_are_checked_before_the_work_and_without_a_trace() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    std::fs::write(path("input"), "").unwrap();
    let check =
        |outputs: &[&str]| berth_files::spare_inputs([path("input")], outputs.iter().map(|name| path(name)));
    for (outputs, cause) in [
        (&["absent/a"][..], "its folder does not exist"),
        (&["input/a"], "a file stands where its folder should be"),
        (&["."], "this is a folder"),
        (&["absent/"], "this is a folder"),
        (&["./input"], "this is an input"),
        (&["a", "./a"], "two outputs would be written to this one file"),
    ] {
        let message = check(outputs).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    check(&["a", "b", "/dev/null", "/dev/null"]).unwrap();
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}
