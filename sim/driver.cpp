// Clocks hdl_templates/driver.v.j2 under Verilator until it finishes.
#include <memory>

#include "Vdriver.h"
#include "verilated.h"

int main(int count, char** arguments) {
  VerilatedContext context;
  context.commandArgs(count, arguments);
  context.traceEverOn(true);
  const auto driver = std::make_unique<Vdriver>(&context);
  for (driver->clk = 0; !context.gotFinish(); driver->clk = !driver->clk) {
    driver->eval();
    context.timeInc(5);
  }
  driver->final();
}
