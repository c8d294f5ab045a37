// Each puts the module `dut` between any senders and any readers.

module through #(
  parameter BITS = 1, IN_ROW = 1, IN_LANES = 1, OUT_ROW = 1, OUT_LANES = 1
) (
  input  wire clk,
  input  wire out_ready,
  output wire [4:0] broken
);
  wire resetn, in_valid, in_ready, in_fresh, out_valid;
  wire [IN_LANES*BITS-1:0] in_data;
  wire [OUT_LANES*BITS-1:0] out_data;

  any_reset reset (.*);
  any_sender #(IN_LANES * BITS) sender (clk, resetn, in_valid, in_ready, in_data, in_fresh);
  dut dut (.*);
  scoreboard #(BITS, IN_ROW, IN_LANES, OUT_ROW, OUT_LANES) board (.*, .due(), .others_due(1'b1), .others_ready(1'b1));
endmodule

// A fork is a handshake alone: every reader sees the sender's data.
module forked #(
  parameter READERS = 2
) (
  input  wire clk,
  input  wire [READERS-1:0] out_ready,
  output wire [5*READERS-1:0] broken
);
  wire resetn, in_valid, in_ready, in_fresh, in_data;
  wire [READERS-1:0] out_valid;

  any_reset reset (.*);
  any_sender sender (clk, resetn, in_valid, in_ready, in_data, in_fresh);
  dut #(.READERS(READERS)) dut (.*);
  for (genvar n = 0; n < READERS; n = n + 1)
    scoreboard board (
      .*, .out_valid(out_valid[n]), .out_ready(out_ready[n]), .out_data(in_data),
      .due(), .others_due(1'b1), .others_ready(&out_ready), .broken(broken[5*n +: 5])
    );
endmodule

// A pipeline's cell is a handshake alone, so its data registers are here.
module staged #(
  parameter STAGES = 4
) (
  input  wire clk,
  input  wire out_ready,
  output wire [4:0] broken
);
  wire resetn, in_valid, in_fresh, in_data, out_valid;
  wire [STAGES-1:0] load;
  reg  [STAGES-1:0] held;
  wire [STAGES:0] data = {held, in_data};
  wire in_ready = load[0], out_data = data[STAGES];
  always @(posedge clk) held <= (load & data[STAGES-1:0]) | (~load & held);

  any_reset reset (.*);
  any_sender sender (clk, resetn, in_valid, in_ready, in_data, in_fresh);
  dut #(.STAGES(STAGES)) dut (.*);
  scoreboard board (.*, .due(), .others_due(1'b1), .others_ready(1'b1));
endmodule

// The join adds. Input n uses only bit n, so that bit of the sum is its code.
module joined (
  input  wire clk,
  input  wire out_ready,
  output wire [9:0] broken
);
  wire resetn, out_valid;
  wire [1:0] valid, ready, fresh, data, due;
  wire [2:0] out_data;

  any_reset reset (.*);
  dut dut (
    .*, .in0_valid(valid[0]), .in0_ready(ready[0]), .in0_data({1'b0, data[0]}),
    .in1_valid(valid[1]), .in1_ready(ready[1]), .in1_data({data[1], 1'b0})
  );
  for (genvar n = 0; n < 2; n = n + 1) begin : side
    any_sender sender (clk, resetn, valid[n], ready[n], data[n], fresh[n]);
    scoreboard board (
      .*, .in_fresh(fresh[n]), .in_valid(valid[n]), .in_ready(ready[n]), .in_data(data[n]), .out_data(out_data[n]),
      .due(due[n]), .others_due(due[1-n]), .others_ready(1'b1), .broken(broken[5*n +: 5])
    );
  end
endmodule

// The merge takes one code from each input in turn, so every other beat of its output is one input's.
module merged (
  input  wire clk,
  input  wire out_ready,
  output wire [9:0] broken
);
  wire resetn, out_valid, out_data;
  wire [1:0] valid, ready, fresh, data;
  reg turn;
  always @(posedge clk) turn <= resetn && turn != (out_valid && out_ready);
  any_reset reset (.*);
  dut dut (
    .*, .in0_valid(valid[0]), .in0_ready(ready[0]), .in0_data(data[0]),
    .in1_valid(valid[1]), .in1_ready(ready[1]), .in1_data(data[1])
  );
  for (genvar n = 0; n < 2; n = n + 1) begin : side
    any_sender sender (clk, resetn, valid[n], ready[n], data[n], fresh[n]);
    scoreboard board (
      .*, .in_fresh(fresh[n]), .in_valid(valid[n]), .in_ready(ready[n]), .in_data(data[n]),
      .out_valid(out_valid && turn == n), .due(), .others_due(turn == n), .others_ready(1'b1), .broken(broken[5*n +: 5])
    );
  end
endmodule
