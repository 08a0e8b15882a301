//! Makes input for `decoder.c`.

const DISTANCE_BITS: u32 = 12;
const LENGTH_BITS: u32 = 4;
const SHORTEST: usize = 3;

/// `text` as a stream of bytes and matches.
pub(crate) fn encode(text: &[u8]) -> Vec<u8> {
    let mut bits = Vec::new();
    let mut put = |value: usize, count| bits.extend((0..count).map(|bit| (value >> bit & 1) as u8));
    let mut at = 0;
    while at < text.len() {
        let ahead = &text[at..text.len().min(at + SHORTEST + (1 << LENGTH_BITS) - 1)];
        let length =
            |distance: usize| ahead.iter().zip(&text[at - distance..]).take_while(|(a, b)| a == b).count();
        let distances = 1..=at.min((1 << DISTANCE_BITS) - 1);
        match distances.map(|distance| (length(distance), distance)).max() {
            Some((length, distance)) if length >= SHORTEST => {
                put(1 | distance << 1, 1 + DISTANCE_BITS);
                put(length - SHORTEST, LENGTH_BITS);
                at += length;
            }
            _ => {
                put(usize::from(text[at]) << 1, 9);
                at += 1;
            }
        }
    }
    put(1, 1 + DISTANCE_BITS);
    bits.chunks(8).map(|byte| byte.iter().rfold(0, |all, bit| all << 1 | bit)).collect()
}
