/* A tile of frames, field by field. */
#include "check.h"
#include "squares.h"

int main(void) {
    squares_context context = {0};
    squares_frame tile;
    int64_t out[3];
    for (size_t lane = 0; lane < squares_LANES; lane++) {
        CHECK(squares_start(&tile, lane, &context, 3, (double)lane, out, 3) == squares_token_Item);
    }
    for (size_t lane = 0; lane < squares_LANES; lane++) {
        CHECK(squares_step(&tile, lane, &context, out, lane == 9 ? 0 : 3) == (lane == 9 ? squares_trap_bounds : 1));
    }
    for (size_t lane = 0; lane < squares_LANES; lane++) {
        CHECK(squares_waiting_at(&tile, lane) == (lane != 9));
        CHECK(lane == 9 || (squares_get_Item_value(&tile, lane) == (double)lane && squares_get_Item_odd(&tile, lane)));
    }
    CHECK(squares_step(&tile, squares_LANES, &context, out, 3) == squares_trap_frame);
    puts("ok");
}
