//! The reader of Matrix Market files.

use std::collections::BTreeSet;

use windrow::graph::Reader;
use windrow::{ErrorKind, Result};

use crate::common::{assert_error, fails, try_job};

type Entries = BTreeSet<(u64, u64)>;

/// The entries that `pes` PEs read from a file with this text, counting from 1.
fn read_on(pes: usize, text: &[u8]) -> Result<Entries> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("m.mtx");
    std::fs::write(&path, text)?;
    let parts = try_job(pes, &[], move |pe| {
        let matrix = Reader::new().read(pe.world(), &path)?.matrix;
        Ok(Vec::from_iter(
            matrix.local_entries().map(|(row, column)| (matrix.rows().index(row), column)),
        ))
    })?;
    Ok(parts.concat().iter().map(|(row, column)| (row + 1, column + 1)).collect())
}

/// As `read_on`, on one PE and on several, which must agree.
fn read(text: &str) -> Result<Entries> {
    let [alone, together] = [1, 5].map(|pes| read_on(pes, text.as_bytes()));
    let gist = |outcome: &Result<Entries>| {
        outcome.clone().map_err(|error| error.to_string().split_once("m.mtx").unwrap().1.to_owned())
    };
    assert_eq!(gist(&alone), gist(&together), "{text}");
    together
}

#[test]
fn every_format_field_and_symmetry_is_read() {
    let all = Entries::from_iter((1..=3).flat_map(|row| (1..=3).map(move |column| (row, column))));
    for (field, value) in
        [("real", "-1.5e3"), ("integer", "0"), ("complex", "1 -.5"), ("pattern", "")]
    {
        for symmetry in ["general", "", "symmetric", "skew-symmetric", "hermitian"] {
            let mirrored = !matches!(symmetry, "general" | "");
            let banner = format!("%%MatrixMarket matrix coordinate {field} {symmetry}");
            let text = format!("{banner}\n3 3 3\n2 1 {value}\n3 2 {value}\n2 1 {value}\n");
            let expected = &[(2, 1), (3, 2), (1, 2), (2, 3)][..if mirrored { 4 } else { 2 }];
            assert_eq!(read(&text), Ok(Entries::from_iter(expected.to_vec())), "{text}");

            let skew = symmetry == "skew-symmetric";
            let values = format!("{value}\n").repeat(if skew {
                3
            } else if mirrored {
                6
            } else {
                9
            });
            let array =
                read(&format!("%%MatrixMarket matrix array {field} {symmetry}\n3 3\n{values}"));
            let expected = all.iter().copied().filter(|(row, column)| !skew || row != column);
            assert_eq!(
                array.ok(),
                (field != "pattern").then(|| expected.collect()),
                "{field} {symmetry}"
            );
        }
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "%%MatrixMarket matrix coordinate real general\n% note\n12 11 3\n1 2 0.5\n12 11 1e3\n3 1 7\n";
    let saved = [
        clean.into(),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', " \n\n\t\n  "),
        clean.replace(' ', "\t"),
        clean.replace(' ', ",").replace('\n', ",,\n,,,\n"),
        clean.replace(' ', ", "),
        clean.replace(' ', ";").replace('.', ","),
        format!("\"{}", clean.replace(' ', "\",\"").replace('\n', "\"\n\"")),
        clean.to_uppercase(),
        clean.trim_end().into(),
        clean.replace("%%", "%"),
        clean.replace("1e3", "1D+03 % large"),
        clean.replace("1 2 0.5", "row column value\n1 2 NaN"),
        format!("\u{feff}{clean}"),
        format!("Roads of 2020\n\n{clean}% the end\n\x1a"),
    ];
    for text in saved {
        assert_eq!(read(&text), Ok([(1, 2), (12, 11), (3, 1)].into()), "{text:?}");
    }
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_the_cause() {
    let file = |rest: &str| format!("%%MatrixMarket matrix coordinate {rest}");
    let many = "1 1\r\n".repeat(40);
    let cases = [
        (String::new(), "m.mtx: it has no %%MatrixMarket banner"),
        ("1 2\n3 4\n".into(), "no %%MatrixMarket banner"),
        (file("quaternion\n"), ":1: the banner's field is \"quaternion\""),
        (file("pattern\n% only this\n"), ":2: the file is cut short"),
        (file("pattern\n3 3\n"), ":2: the size line must be"),
        (file("pattern\n-3 3 0\n"), ":2: the number of rows \"-3\""),
        (file("pattern symmetric\n3 4 0\n"), "not square"),
        (
            file("pattern\n3 3 2\n1 1\n"),
            ":3: the file is cut short: it declares 2 entries and has 1",
        ),
        (file("pattern\n3 3 999999999999999\n1 1\n"), "cut short"),
        (file("pattern\n3 3 1\n1 1\n2 2\n"), "too many entries"),
        (file("real\n3 3 2\n1 1 1\n2 2"), ":4: expected 3 fields (row column value), found 2"),
        (file("real\n3 3 1\n1 1 x\n"), ":3: value \"x\" is not a number"),
        (file("pattern\n3 3 1\n0 1\n"), ":3: row 0 is out of range"),
        (
            file(&format!("pattern\n3 3 82\n{many}2 4\n{many}9 9\n")),
            ":43: column 4 is outside the declared 3 x 3",
        ),
        (file("pattern\n99999999999999999999999 3 0\n"), "too large"),
        (
            file("pattern\n1000000000000000000 3 0\n"),
            ":2: a 1000000000000000000 x 3 matrix is past the limit",
        ),
        (file(&format!("pattern\n3 3 1\n{}", "1".repeat(3 << 20))), ":3: the line is longer than"),
        ("%%MatrixMarket matrix array real\n90000 90000\n1\n".into(), "cut short"),
    ];
    for (text, words) in cases {
        assert_error(&read(&text).unwrap_err(), ErrorKind::Input, &[words]);
    }
    let vast = read_on(2, file("pattern\n3 100000000000000 0\n").as_bytes()).unwrap_err();
    assert_error(&vast, ErrorKind::Input, &["m.mtx:2:", "share of memory"]);
    fails(3, ErrorKind::Input, &["/no/such.mtx: No such file"], |pe| {
        Reader::new().read(pe.world(), "/no/such.mtx").map(drop)
    });
}
