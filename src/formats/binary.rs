//! Naming a file that is not text.

use std::path::Path;

const HEAD_BYTES: usize = 1024;

/// An offset, the bytes found there, and what such a file is.
const SIGNATURES: [(usize, &[u8], &str); 19] = [
    (0, b"\x1f\x8b", "a gzip archive"),
    (0, b"\x28\xb5\x2f\xfd", "a Zstandard archive"),
    (0, b"\xfd7zXZ", "an xz archive"),
    (0, b"BZh91AY", "a bzip2 archive"),
    (257, b"ustar\0", "a tar archive"),
    (0, b"PK\x03\x04", "a zip archive"),
    (0, b"\xd0\xcf\x11\xe0", "an Office document"),
    (0, b"%PDF-", "a PDF document"),
    (0, b"\x89PNG", "a PNG image"),
    (0, b"\xff\xd8\xff", "a JPEG image"),
    (0, b"\x7fELF", "a compiled program"),
    (0, b"PAR1\x15", "a Parquet table"),
    (0, b"SQLite format 3\0", "an SQLite database"),
    (0, b"\x93NUMPY", "a NumPy array"),
    (0, b"\x89HDF", "an HDF5 file"),
    (0, b"GGUF\x03\0", "a GGUF model"),
    (4, b"TFL3", "a TensorFlow Lite model"),
    (4, b"ET12", "an ExecuTorch program"),
    (5, b"\0\0\0{\"", "a safetensors file"),
];

/// What the file is, if it is not text in any encoding.
pub(super) fn kind(path: &Path, bytes: &[u8]) -> Option<&'static str> {
    let head = &bytes[..bytes.len().min(HEAD_BYTES)];
    if encoding_rs::Encoding::for_bom(head).is_some() {
        return None;
    }
    let has = |offset: usize, magic| head.get(offset..).is_some_and(|at| at.starts_with(magic));
    let signed = SIGNATURES.iter().find(|&&(offset, magic, _)| has(offset, magic));
    if signed.is_none() && !head.iter().any(|&byte| byte < b'\t') {
        return None;
    }
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    Some(match (&*extension, signed, head) {
        ("xlsx" | "xls" | "ods", ..) => "a spreadsheet (export it as CSV)",
        ("pt" | "pth" | "pt2" | "ckpt", ..) => "a PyTorch archive",
        (_, Some(&(.., name)), _) => name,
        ("onnx", ..) => "an ONNX model",
        (.., [0x80, 2..=5, ..]) => "a Python pickle",
        (.., [1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, ..]) => {
            "UTF-16 without a byte-order mark"
        }
        _ => "a binary file",
    })
}
