# Sends the target's calls of NAME to each wrapper that `source` defines by a line starting with
# WRAP(type, NAME, or with a macro whose name ends so.
function(link_wrappers target source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REGEX MATCHALL "\n[A-Z_]*WRAP\\([^,]+, [A-Za-z0-9_]+" wrappers "${text}")
  list(TRANSFORM wrappers REPLACE ".*, " "LINKER:--wrap=")
  target_link_options(${target} PRIVATE ${wrappers})
endfunction()
