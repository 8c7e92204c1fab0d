//! One graph in every format, and damaged files.

mod fuzz;
mod tables;

use std::io::Write;

use proptest::prelude::*;
use windrow::graph::{Format, Reader, Weights};
use windrow::{ErrorKind, Result};

use crate::common::{assert_error, seeded, try_job};

const LIST: &str = "1 2 0.5\n2 1 0.5\n2 3 4\n3 2 4\n3 4 1\n4 3 1\n";
const FILES: [(&str, &str); 5] = [
    ("g.txt", "# Nodes: 4\n1\t2\t0.5\n2\t1\t0.5\n2\t3\t4\n3\t2\t4\n3\t4\t1\n4\t3\t1\n"),
    ("g.mtx", "%%MatrixMarket matrix coordinate real symmetric\n4 4 3\n2 1 .5\n3 2 4\n4 3 1\n"),
    ("g.gr", "c roads\np sp 4 6\na 1 2 0.5\na 2 1 0.5\na 2 3 4\na 3 2 4\na 3 4 1\na 4 3 1\n"),
    ("g.graph", "% roads\n4 3 1\n2 0.5\n1 0.5 3 4\n2 4 4 1\n3 1\n"),
    ("out.g", "% sym posweighted\n% 3 4 4\n1 2 0.5\n2 3 4\n3 4 1\n"),
];

fn lengths() -> Reader {
    Reader::new().square().weights(Weights::Lengths)
}

/// The edges that the PEs read, as sorted lines in the file's own ids.
fn read(pes: usize, reader: Reader, name: &str, bytes: impl AsRef<[u8]>) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join(name);
    std::fs::write(&path, bytes)?;
    let parts = try_job(pes, &[], move |pe| {
        let graph = reader.read(pe.world(), &path)?;
        let (rows, entries) = (graph.matrix.rows(), graph.matrix.local_entries());
        let ends = Vec::from_iter(entries.clone().map(|it| it.1));
        let ends = graph.labels.fetch(pe.world(), rows, &ends)?;
        Ok(Vec::from_iter(entries.enumerate().map(|(at, (row, _))| {
            let weight = graph.matrix.weights().map_or(1.0, |it| it[at]);
            format!("{} {} {weight}\n", graph.labels.get(rows, row), ends[at])
        })))
    })?;
    let mut lines = parts.concat();
    lines.sort();
    Ok(lines.concat())
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn every_format_gives_the_same_graph() {
    for (name, text) in FILES {
        let marked = format!("\u{feff}{text}").into();
        let [dos, mac] = ["\r\n", "\r"].map(|end| text.replace('\n', end).into());
        for bytes in [text.into(), text.trim_end().into(), dos, mac, marked, gzip(text)] {
            for pes in [1, 4] {
                assert_eq!(read(pes, lengths(), name, &bytes).as_deref(), Ok(LIST), "{bytes:?}");
            }
        }
    }
    assert_eq!(read(2, lengths().header_rows(2), FILES[4].0, FILES[4].1).as_deref(), Ok(LIST));
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let name = |text: &str| {
        (1..=4)
            .fold(text.to_owned(), |text, id| text.replace(&format!("{id} "), &format!("v{id} ")))
    };
    for list in [LIST.to_owned(), name(LIST)] {
        let table = format!("Source Target Weight\n{list}");
        let saved = [
            list.clone(),
            list.replace('\n', " \n\n"),
            table.replace(' ', "\t"),
            table.replace(' ', ", "),
            table.replace(' ', ",").replace('\n', ",,\n,,,\n"),
            table.replace(' ', ";").replace('.', ","),
            format!("\"{}", table.replace(' ', "\",\"").replace('\n', "\"\n\""))
                .trim_end_matches('"')
                .into(),
            format!("Roads of 2020\n\n{}", table.replace(' ', ",")),
            format!("here,there,km\n{}", list.replace(' ', ",")),
        ];
        for text in saved {
            assert_eq!(read(3, lengths(), "g.csv", &text).as_ref(), Ok(&list), "{text:?}");
        }
    }
    for text in [
        "from,to,cost\n5,6,\"0,5\"\n6,7,3\n",
        "u,v,key,length\n5,6,0,0.5\n6,7,0,3\n",
        ",0,1,2\n0,5,6,0.5\n1,6,7,3\n",
        "from,to,cost,year\n5,6,0.5,\n6,7,3,2021\n",
        "5 6\t0.5\n6 7\t3\n",
    ] {
        assert_eq!(read(3, lengths(), "g", text).as_deref(), Ok("5 6 0.5\n6 7 3\n"), "{text:?}");
    }
    let gap = read(3, Reader::new(), "g", "from,to,cost\n1,2,\n2,3,4\n3,4,5\n");
    assert_eq!(gap.as_deref(), Ok("1 2 1\n2 3 1\n3 4 1\n"));
    let sparse = "0 18446744073709551615 1\n900 0 1\n";
    assert_eq!(read(3, lengths(), "g", sparse).as_deref(), Ok(sparse));
    let tags = read(3, lengths(), "g", "from,to\nAl,Bo\n#x,Bo\n\"#1 fan\",Bo\n# note\n");
    assert_eq!(tags.as_deref(), Ok("#1 fan Bo 1\n#x Bo 1\nAl Bo 1\n"));
}

#[test]
fn a_doubtful_or_bad_file_is_refused_with_its_line() {
    let long = format!("1 2\n2 3\n{} 4\n", "3".repeat(2 << 20));
    let cases: [(&str, &str, &[&str]); 19] = [
        ("g", "from,to\n1,100,2\n1,200,3\n", &["g:2:", "3 fields under 2"]),
        ("g", "from,to\n1,000,2,000\n", &["g:2:", "4 fields under 2"]),
        ("g", "1\t2\n#N/A\t3\n3\t4\n", &["g:2:", "#N/A"]),
        ("g", "from,to,cost,year\n1,2,5,\n2,3,,2021\n3,4,6,\n", &["g:3:", "no weight"]),
        ("g", "from,to\nSmith, John,Bo\nBo,Cy\nCy,Di\n", &["g:2:", "3 fields under 2"]),
        ("g", "1 2 {'km': 4}\n2 3 {'km': 5}\n", &["g:1:", "weights"]),
        ("g", "from;to;cost\nA;B;1.200\nB;C;2,5\n", &["g:3:", "thousands"]),
        ("g", "1,2\n2,3\n1,,5\n3,4\n4,5\n", &["g:3:", "3 fields"]),
        ("g", "Al,Bo\nCy,Di\nEd,Flo\n", &["g:1:", "--header-rows"]),
        ("g", "Al,Bo\nstart,end\nend,Al\nBo,start\n", &["g:1:", "--header-rows"]),
        ("g", "1O,2\n2,3\n3,4\n4,5\n", &["g:1:", "may be an edge"]),
        ("g", "from,to,km,time\n1,2,3,4\n2,3,4,5\n", &["g:1:", "weights"]),
        ("g", "1 2\n2 3\n3 4\n4 5\n5 x\n6 7\n", &["g:5:", "--format names"]),
        ("g", "1 2 1\n2 3 -1\n", &["g:2:", "-1"]),
        ("g", "1 2 1\n2 3 1\n3 4 NaN\n", &["g:3:", "NaN"]),
        ("g", &long, &["g:3:", "longer than"]),
        ("g.gr", "p sp 2 1\na 1 3 1\n", &["g.gr:2:", "outside"]),
        ("g.graph", "3 2\n2\n1 3\n", &["g.graph", "cut short"]),
        ("g.mtx", "%%MatrixMarket matrix coordinate pattern\n2 3 0\n", &["g.mtx:2:", "not square"]),
    ];
    for (name, text, words) in cases {
        assert_error(&read(3, lengths(), name, text).unwrap_err(), ErrorKind::Input, words);
    }
    let settled = read(2, lengths().format(Format::Names).header_rows(0), "g", "from,to\n07,7\n");
    assert_eq!(settled.as_deref(), Ok("07 7 1\nfrom to 1\n"));
    let mut packed = gzip(LIST);
    let cut = packed.len() - 6;
    packed[cut] ^= 1;
    for bytes in [&packed[..], &packed[..cut - 5]] {
        assert_error(&read(3, lengths(), "g.gz", bytes).unwrap_err(), ErrorKind::Input, &["g.gz"]);
    }
}

#[test]
fn marks_for_thousands_never_give_a_wrong_graph() {
    let late = format!("{}2 3 1,500\n", "1 2 1\n".repeat(1000));
    let cases = [
        ("1,000 2,000\n", "g:1:"),
        ("1,100 2,100\n2,100 1,100\n1,100 3,100\n", "g:1:"),
        ("from to\n1,000 2,000\n2,000 3,000\n", "g:2:"),
        ("1,000,000\t2,000,000\n1\t2\n2\t3\n", "g:1:"),
        ("1,000|2,000\n2,000|1,000\n", "g:1:"),
        ("1,000 2,000\n2,000 3,000\n3,000 5\n5 6\n", "g:1:"),
        ("5 1,000\n6 2,000\n", "g:1:"),
        ("1 2 1\n2 3 1\n3 4 1\n1,100 2\n4 5 1\n", "g:4:"),
        ("1,2\n\"1,000\",2\n2,3\n3,4\n", "g:2:"),
        ("1,000,2,000\n2,000,3,000\n", "g:1:"),
        ("Ada Bo 1,000\nBo Ada 2,000\n", "g:1:"),
        ("Ada|Bo|1,000\nBo|Ada|2,000\n", "g:1:"),
        ("from|to|weight\nAda|Bo|1,000\nBo|Ada|2,000\n", "g:2:"),
        ("Ada Bo 0,5\nBo Ada 1,5\n", "g:1:"),
        ("Ada Bo -1,000\nBo Ada -2,000\n", "g:1:"),
        ("1 2 5\n2 3 +1,000\n1 3 20\n", "g:2:"),
        ("1 2 5\n2 3 1,000\n1 3 20\n", "g:2:"),
        (&late, "g:1001:"),
    ];
    for (text, place) in cases {
        for pes in [1, 3] {
            let error = read(pes, lengths(), "g", text).expect_err(text);
            assert_error(&error, ErrorKind::Input, &[place, "thousands"]);
        }
    }
    let names = lengths().format(Format::Names);
    for (reader, text, edges) in [
        (names, "1,000 2,000\n2,000 5\n", "1,000 2,000 1\n2,000 5 1\n"),
        (lengths(), "1 000\t2 000\n2 000\t3 000\n", "1 000 2 000 1\n2 000 3 000 1\n"),
        (lengths(), "1 2 0,5\n2 3 1,125\n", "1 2 0.5\n2 3 1.125\n"),
        (lengths(), "1 000\t5\n5\t2 000\n", "1 000 5 1\n5 2 000 1\n"),
        (lengths(), "from to cost\nAl Bo 0,5\nBo Al 1,5\n", "Al Bo 0.5\nBo Al 1.5\n"),
        (lengths(), "from|to|cost\nAl|Bo|0,5\nBo|Al|1,5\n", "Al Bo 0.5\nBo Al 1.5\n"),
        (Reader::new(), "Al,Bo,\"a 1,000 b\"\nBo,Al,\"a 2,000 b\"\n", "Al Bo 1\nBo Al 1\n"),
        (lengths(), "1,200\n2,300\n", "1 200 1\n2 300 1\n"),
        (lengths().header_rows(0), "Hall 1,101\nHall 2,101\n", "Hall 1 101 1\nHall 2 101 1\n"),
    ] {
        assert_eq!(read(3, reader, "g", text).as_deref(), Ok(edges), "{text:?}");
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_damaged_file_is_read_alike_by_any_pes_or_refused(
        (name, text) in prop::sample::select([&FILES[..], &[("g.csv", "from,to,cost\n\"A, B\",C,1\nC,#d,2\n")]].concat()),
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(b"019 \t\n\r%#\"-,;.ea\xff\0")), 1..6),
    ) {
        let mut bytes = Vec::from(text);
        damage.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
        let [alone, together] = [1, 3].map(|pes| read(pes, lengths(), name, &bytes).map_err(|it| it.kind()));
        prop_assert!(matches!(alone, Ok(_) | Err(ErrorKind::Input)), "{alone:?}");
        prop_assert_eq!(alone, together, "{}", bytes.escape_ascii());
    }
}

#[test]
fn each_line_of_text_goes_to_one_pe() {
    let (folder, long) = (tempfile::tempdir().unwrap(), "x".repeat(3 << 19));
    let paths = ["a", "empty", "long", "b.gz"].map(|name| folder.path().join(name));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(b"4\n5\n").unwrap();
    let texts = [b"1\r\n\n2\n3", &b""[..], long.as_bytes(), &gzip.finish().unwrap()];
    paths.iter().zip(texts).for_each(|(path, text)| std::fs::write(path, text).unwrap());
    for pes in [1, 3, 9] {
        let paths = paths.clone();
        let shares = crate::common::job(pes, move |pe| {
            let mut lines = Vec::new();
            windrow::read_lines(pe.world(), &paths, |line| {
                lines.push(line.to_vec());
                Ok(())
            })
            .map(|()| lines)
        });
        let mut all = shares.concat();
        all.sort();
        assert!(all == ["", "1", "2", "3", "4", "5", &long].map(str::as_bytes), "{pes} PEs");
    }
}

#[test]
fn every_pe_learns_which_text_file_is_at_fault() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("there"), "a\nb\nc\nbad\ne\n").unwrap();
    crate::common::job(3, move |pe| {
        let read = |name| {
            let take = |line: &[u8]| match line {
                b"bad" => Err(windrow::Error::new(ErrorKind::Other, "no good")),
                _ => Ok(()),
            };
            windrow::read_lines(pe.world(), &[folder.path().join(name)], take).unwrap_err()
        };
        assert_error(&read("gone"), ErrorKind::Input, &["gone: "]);
        assert_error(&read("there"), ErrorKind::Input, &["there:4: no good"]);
        assert_error(&read(["there", "gone"][pe.rank() % 2]), ErrorKind::Mismatch, &["gone"]);
        Ok(())
    });
}
