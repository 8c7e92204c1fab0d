//! Rows in and out, in every format and however the files are split.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use windrow::containers::Counter;
use windrow::io::{RowReader, RowWriter, TableFormat, rows, write_rows};
use windrow::{ErrorKind, Result};

use crate::common::{assert_error, job, seeded, try_job};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Person {
    id: i64,
    name: String,
    score: Option<f64>,
    is_new: bool,
}

fn person(id: i64, name: &str, score: Option<f64>) -> Person {
    Person { id, name: name.into(), score, is_new: id % 2 == 1 }
}

fn read<T: DeserializeOwned + Send + 'static>(pes: usize, path: &Path) -> Result<Vec<T>> {
    let path = path.to_owned();
    let parts = try_job(pes, &[], move |pe| {
        pe.world().agree(rows(pe.world(), &[&path])?.collect::<Result<Vec<T>>>())
    })?;
    Ok(parts.into_iter().flatten().collect())
}

fn read_text(pes: usize, bytes: impl AsRef<[u8]>) -> Result<Vec<Person>> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("t"), bytes)?;
    read(pes, &folder.path().join("t"))
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name());
    let mut names = Vec::from_iter(entries.map(|name| name.into_string().unwrap()));
    names.sort();
    names
}

fn formats() -> Vec<TableFormat> {
    let parquet = cfg!(feature = "parquet").then_some(TableFormat::Parquet);
    [TableFormat::Csv, TableFormat::Tsv].into_iter().chain(parquet).collect()
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn a_table_is_the_same_in_every_format_and_split(
        fields in prop::collection::vec((any::<i64>(), "[a,\t\n\r\" é#=]{0,9}", any::<Option<f64>>()), 0..25),
        format in prop::sample::select(formats()),
        (writers, readers, has_parts) in (1..5_usize, 1..9_usize, any::<bool>()),
    ) {
        let people = Vec::from_iter(fields.iter().map(|(id, name, score)| person(*id, name, *score)));
        let folder = tempfile::tempdir().unwrap();
        let (path, all) = (folder.path().join("table"), people.clone());
        job(writers, move |pe| {
            let writer = RowWriter::new().format(format).verbatim();
            let own = all.chunks(all.len() / writers + 1).nth(pe.rank()).unwrap_or_default();
            if has_parts { writer.parts() } else { writer }.create(pe.world(), &path)?.write(own)
        });
        prop_assert_eq!(&read::<Person>(readers, &folder.path().join("table"))?, &people);
        let lines = people.iter().map(|it| serde_json::to_string(it).unwrap() + "\n");
        prop_assert_eq!(&read_text(readers, String::from_iter(lines))?, &people);
        // Another CSV writer, which quotes every field and ends rows with CR LF.
        let mut other = csv::WriterBuilder::new();
        other.quote_style(csv::QuoteStyle::Always).terminator(csv::Terminator::CRLF);
        let mut other = other.from_writer(Vec::new());
        people.iter().for_each(|it| other.serialize(it).unwrap());
        prop_assert_eq!(read_text(readers, other.into_inner().unwrap())?, people);
    }
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = "id,name,score,is_new\n1,5\" nail,0.5,true\n2,Bo,,false\n";
    let right = [person(1, "5\" nail", Some(0.5)), person(2, "Bo", None)];
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(clean.as_bytes()).unwrap();
    let saved = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.replace(',', ";").replace('.', ","),
        clean.replace(',', " | "),
        clean.replace(',', "\t").replace("true", "TRUE").replace("2\t", "2.0\t"),
        clean.replace('\n', ",,\n,,,\n\n"),
        format!("People by name, 2020\n\n{clean}"),
        clean.replace("id,name,score,is_new", "ID,Name,Score,Is New"),
        clean.replace("2,Bo", "id,name,score,is_new\n2,Bo"),
        "is_new,x,name,id,score\n1,\"a\nb\",\"5\"\" nail\",1,.5\n0,,Bo,2,\n".into(),
        "\"id\" \"name\" \"score\" \"is_new\"\n\"1\" 1 \"5\"\" nail\" 0.5 TRUE\n\"2\" 2 \"Bo\" \"\" FALSE\n".into(),
        "{\"ID\":1,\"name\":\"5\\\" nail\",\"score\":0.5,\"is_new\":true}\n\n{\"name\":\"Bo\",\"ID\":\"2\",\"is_new\":false,\"x\":[]}".into(),
    ];
    for bytes in saved.map(String::into_bytes).into_iter().chain([gzip.finish().unwrap()]) {
        for pes in [1, 3, 40] {
            assert_eq!(
                read_text(pes, &bytes).as_deref(),
                Ok(&right[..]),
                "{}",
                bytes.escape_ascii()
            );
        }
    }
}

#[test]
fn a_bad_row_names_its_file_line_and_column_on_every_pe() {
    let start = format!("id,name,score,is_new\n{}", "1,\"a\nb\",,true\n".repeat(20));
    let json = "{\"id\":1,\"name\":\"a\",\"is_new\":true}\n".repeat(41);
    let cases: [(&str, &[u8], &[&str]); 13] = [
        (&start, b"x,a,,true\n", &["t:42:", "column \"id\"", "\"x\" is not a whole number"]),
        (&start, b"1.5,a,,true\n", &["t:42:", "column \"id\""]),
        (&start, b",a,,true\n", &["t:42:", "column \"id\"", "Option"]),
        (&start, b"1,a,\"1,000\",true\n", &["t:42:", "column \"score\"", "thousands"]),
        (&start, b"1,\xff,,true\n", &["t:42:", "column \"name\"", "UTF-8"]),
        (&start, b"1,a,2", &["t:42:", "column \"is_new\"", "ends before"]),
        (&start, b"1,Smith, J,2,true\n", &["t:42:", "5 fields under 4"]),
        (&start, b"1,\"a,,true\n2,b,,true\n", &["t:42:", "not closed"]),
        (&start, b"1,\"a,,true\n2,\"b,,true\n", &["t:42:", "not closed"]),
        (&json, b"{\"id\":\"x\"}\n", &["t:42:", "column \"id\""]),
        (&json, b"{\"id\":1,\n", &["t:42:", "not a JSON object"]),
        ("", b"id,nome,is_new\n1,a,true\n", &["t:2:", "no column \"name\"", "nome"]),
        ("", b"id,name,Name ,name\n", &["t:1:", "2 and 4 are both headed"]),
    ];
    for (start, end, words) in cases {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("t"), [start.as_bytes(), end].concat()).unwrap();
        for pes in [1, 3] {
            let path = folder.path().join("t");
            let errors = job(pes, move |pe| {
                let count = pe.query(|_| {
                    let mut names = Counter::<String>::new(pe.world())?;
                    for row in rows::<Person>(pe.world(), &[&path])? {
                        names.add(&row?.name);
                    }
                    names.len()
                });
                Ok(count.unwrap_err())
            });
            errors.iter().for_each(|error| assert_error(error, ErrorKind::Input, words));
        }
    }
}

#[test]
fn a_program_may_skip_bad_cells_and_read_any_columns() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t");
    fs::write(&path, "x\t\"a\ttrue\n2\tb\"\tfalse\n").unwrap();
    job(1, move |pe| {
        let reader = RowReader::new().headings(["id", "name", "is_new"]).unquoted();
        let people = reader.read::<Person>(pe.world(), &[&path])?;
        assert_eq!(Vec::from_iter(people.map(Result::ok)), [None, Some(person(2, "b\"", None))]);
        let mut maps = reader.read::<BTreeMap<String, String>>(pe.world(), &[&path])?;
        assert_eq!(maps.next().unwrap()?["name"], "\"a");
        assert_error(&maps.error("no good"), ErrorKind::Input, &["t:1: no good"]);
        assert_error(
            &rows::<(u8, u8)>(pe.world(), &[&path]).unwrap_err(),
            ErrorKind::Misuse,
            &["struct"],
        );
        Ok(())
    });
}

#[test]
fn a_folder_is_shared_evenly_without_its_markers_while_containers_take_the_rows() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a/1", "a/2", "b/1", "c", "_SUCCESS", ".c.crc", "_temporary/0"] {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let lines = (0..40_000).map(|id| format!("{id},{name} {id:030},,true\n"));
        let mut gzip = flate2::write::GzEncoder::new(
            fs::File::create(path).unwrap(),
            flate2::Compression::none(),
        );
        gzip.write_all(format!("id,name,score,is_new\n{}", String::from_iter(lines)).as_bytes())
            .unwrap();
    }
    let counts = job(2, move |pe| {
        let (mut names, mut own) = (Counter::<String>::new(pe.world())?, 0);
        for row in rows::<Person>(pe.world(), &[folder.path()])? {
            names.add(&row?.name);
            own += 1;
        }
        Ok([own, names.len()?])
    });
    assert_eq!(counts, [[80_000, 160_000]; 2]);
}

#[test]
fn one_file_has_the_rows_in_the_order_of_their_keys() {
    let folder = tempfile::tempdir().unwrap();
    let (path, text) = (folder.path().join("t"), "x".repeat(4000));
    let expected = String::from_iter((0..6000).map(|key| format!("{key},{text}\n")));
    job(3, move |pe| {
        // The rows take several rounds, and PE 2 has a long run of its own.
        let keys = (0..6000)
            .filter(|key| pe.rank() == if (2000..5000).contains(key) { 2 } else { key % 3 });
        let file = RowWriter::new().without_header().create(pe.world(), &path)?;
        file.write_by_key(keys.map(|key| (key as u64, (key, &text))))
    });
    assert!(fs::read_to_string(folder.path().join("t")).unwrap() == expected);
}

#[test]
fn text_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.tsv");
    let texts = ["=1+1", " @x", "-5", "a\tb", "\"", ""];
    job(1, move |pe| write_rows(pe.world(), &path, texts.map(|it| BTreeMap::from([("=h", it)]))));
    let written = fs::read_to_string(folder.path().join("t.tsv")).unwrap();
    assert_eq!(written, "'=h\n'=1+1\n\"' @x\"\n-5\n\"a\tb\"\n\"\"\"\"\n\"\"\n");
}

#[test]
fn a_table_is_whole_or_leaves_the_old_one() {
    let folder = tempfile::tempdir().unwrap();
    let [file, parts]: [PathBuf; 2] = ["file", "parts"].map(|it| folder.path().join(it));
    let write = |pes, writer: RowWriter, path: &Path, last: serde_json::Value| {
        let path = path.to_owned();
        try_job(pes, &[], move |pe| {
            let rows =
                [(serde_json::json!(1),), (if pe.rank() == 1 { last.clone() } else { 2.into() },)];
            writer.create(pe.world(), &path)?.headings(["n"]).write(rows)
        })
    };
    for (writer, path) in [(RowWriter::new(), &file), (RowWriter::new().parts(), &parts)] {
        write(3, writer.clone(), path, 3.into()).unwrap();
        write(2, writer.clone(), path, 4.into()).unwrap();
        let error = write(2, writer, path, serde_json::json!([5])).unwrap_err();
        assert_error(&error, ErrorKind::Misuse, &["PE 1", "more than one value"]);
        let numbers = read::<BTreeMap<String, u8>>(2, path).unwrap().into_iter().map(|it| it["n"]);
        assert_eq!(Vec::from_iter(numbers), [1, 2, 1, 4]);
    }
    assert_eq!(names(folder.path()), ["file", "parts"]);
    assert_eq!(names(&parts), ["_SUCCESS", "part-00000.csv", "part-00001.csv"]);
    let error = write(2, RowWriter::new().parts(), folder.path(), 3.into()).unwrap_err();
    assert_error(&error, ErrorKind::Setting, &["no part of an earlier table"]);
}
