! The Fortran 2008 interface: every call, type and constant of adjx.h, under the same name.
! docs/fortran.md has the conventions. The included parts are generated from adjx.h.
module adjx
  use, intrinsic :: iso_c_binding
  use mpi_f08, only: MPI_Comm
  implicit none
  private

  public :: adjx_comm_from_mpi, adjx_error_message, adjx_status_name, adjx_version
  public :: adjx_get_setting, adjx_string, adjx_in_place, adjx_shadow_late

  integer(c_size_t), parameter, public :: ADJX_UNDEFINED = -1

  include 'adjx_declarations.inc'

  interface adjx_comm_from_mpi
    module procedure from_mpi, from_mpi_f08
  end interface

  interface
    type(c_ptr) function c_error_message() bind(C, name='adjx_error_message')
      import
    end function

    type(c_ptr) function c_status_name(status) bind(C, name='adjx_status_name')
      import
      integer(c_int), value :: status
    end function

    type(c_ptr) function c_version() bind(C, name='adjx_version')
      import
    end function

    type(c_ptr) function c_get_setting(index) bind(C, name='adjx_get_setting')
      import
      integer(c_size_t), value :: index
    end function

    integer(c_size_t) function c_length(text) bind(C, name='strlen')
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  include 'adjx_procedures.inc'

  integer(c_int) function from_mpi(from, comm) result(status)
    integer, intent(in) :: from
    type(adjx_comm_t), intent(out) :: comm
    status = adjx_comm_from_fortran(from, comm)
  end function

  integer(c_int) function from_mpi_f08(from, comm) result(status)
    type(MPI_Comm), intent(in) :: from
    type(adjx_comm_t), intent(out) :: comm
    status = adjx_comm_from_fortran(from%MPI_VAL, comm)
  end function

  ! C's markers are addresses, so here they are variables at those addresses. They are arrays because
  ! gfortran passes a function's scalar pointer without the descriptor that the calls expect.
  function adjx_in_place() result(marker)
    real, pointer, contiguous :: marker(:)
    call c_f_pointer(transfer(1_c_intptr_t, c_null_ptr), marker, [1])
  end function

  function adjx_shadow_late() result(marker)
    real, pointer, contiguous :: marker(:)
    call c_f_pointer(transfer(2_c_intptr_t, c_null_ptr), marker, [1])
  end function

  pure function c_text(text) result(characters)
    character(*), intent(in) :: text
    character(c_char) :: characters(len_trim(text) + 1)
    characters = transfer(trim(text) // c_null_char, c_null_char, size(characters))
  end function

  ! A copy of a C string, such as a field of adjx_info_t.
  function adjx_string(address) result(text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable :: text
    character(c_char), pointer :: characters(:)
    integer :: i
    text = ''
    if (.not. c_associated(address)) return
    call c_f_pointer(address, characters, [c_length(address)])
    text = repeat(' ', size(characters))
    do i = 1, size(characters)
      text(i:i) = characters(i)
    end do
  end function

  function adjx_error_message() result(text)
    character(:), allocatable :: text
    text = adjx_string(c_error_message())
  end function

  function adjx_status_name(status) result(text)
    integer(c_int), intent(in) :: status
    character(:), allocatable :: text
    text = adjx_string(c_status_name(status))
  end function

  function adjx_version() result(text)
    character(:), allocatable :: text
    text = adjx_string(c_version())
  end function

  ! Counted from 0, and not associated past the last.
  function adjx_get_setting(index) result(setting)
    integer, intent(in) :: index
    type(adjx_setting_t), pointer :: setting
    type(c_ptr) :: address
    address = c_get_setting(int(index, c_size_t))
    setting => null()
    if (c_associated(address)) call c_f_pointer(address, setting)
  end function
end module
