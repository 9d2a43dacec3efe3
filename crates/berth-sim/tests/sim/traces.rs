//! Trace files of sessions, as people save them.

use berth_sim::{TraceTurn, parse_trace};

#[test]
fn every_spelling_gives_the_same_sessions() {
    let turn = |new, out, think| TraceTurn { new, out, think, forced: 0.0 };
    let expected = [vec![turn(100.0, 20.0, 1.5), turn(30.0, 10.0, 0.0)], vec![turn(7.0, 8.0, 0.0)]];
    for text in [
        "0,1,100,20,1.5\n0,2,30,10,0\n\n# another user\n5,1,7,8,0,0",
        "session,turn,new,out,think\r\n0,1,100,20,1.5\r\n0,2,30,10,0\r\n5,1,7,8,0\r\n",
        "session,turn,out,new,think\n0,1,20,100,1.5\n0,2,10,30,0\n5,1,8,7,0\n",
        "Chats of May\n\nSession;Turn;New;Out;Think\n0;1;100;20;1,5\n0;2;30;10;0\n;;;;\n5;1;7;8;0\n",
    ] {
        assert_eq!(parse_trace("t.csv", text).unwrap(), expected, "{text}");
    }
}

#[test]
fn a_bad_row_is_refused_with_its_line() {
    let refusal = |text: &str| parse_trace("t.csv", text).unwrap_err().to_string();
    assert!(refusal("0,1,5,5,0\n0,2,-5,5,0").starts_with("t.csv:2: `new` is -5"));
    assert!(refusal("0,1,5,nan,0").starts_with("t.csv:1: `out` is NaN"));
    assert!(refusal("0,1,5").starts_with("t.csv:1: a row needs 5 or 6 fields"));
    assert!(refusal("# nothing\n").contains("no rows"));
}
